//go:build !unix

package storetest

import (
	"crypto/tls"
	"net/netip"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// StartPostgres skips or fails the test, as it works only on Unix.
func StartPostgres(t testing.TB) (url string) {
	t.Helper()
	testkit.Need(t, false, "PostgreSQL on Unix")
	return ""
}

// StartPostgresTLS does as [StartPostgres].
func StartPostgresTLS(t testing.TB, _ *tls.Certificate) netip.AddrPort {
	t.Helper()
	StartPostgres(t)
	return netip.AddrPort{}
}
