package server_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func want[T comparable](t *testing.T, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s is %v, want %v", what, got, expected)
	}
}

func describe(t *testing.T, c servertest.Client, path string) api.Sandbox {
	t.Helper()
	return servertest.Call[api.Sandbox](t, c, "GET "+path, nil)
}

func post(t *testing.T, c servertest.Client, path string, body any) api.Sandbox {
	t.Helper()
	return servertest.Call[api.Sandbox](t, c, "POST "+path, body)
}

func sandboxes(t *testing.T, c servertest.Client) []api.Sandbox {
	t.Helper()
	return servertest.Call[api.List[api.Sandbox]](t, c, "GET /v1/sandboxes", nil).Items
}
