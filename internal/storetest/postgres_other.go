//go:build !unix

package storetest

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// StartPostgres skips or fails the test, as it works only on Unix.
func StartPostgres(t testing.TB) (url string) {
	t.Helper()
	testkit.Need(t, false, "PostgreSQL on Unix")
	return ""
}
