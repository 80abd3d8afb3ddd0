//go:build linux

// These tests use Paddock as it is deployed, on a real engine and a real cluster.
package deploy_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
