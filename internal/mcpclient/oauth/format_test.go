package oauth

import (
	"net/url"
	"os"
	"testing"
	"time"
)

// The login in testdata/format1 must open for ever.
func TestALoginOfFormat1(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PADDOCK_HOME", dir)
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	a := NewAccount(&url.URL{Scheme: "https", Host: "mcp.example", Path: "/v1"}, nil)
	want := grant{
		Server: a.key, Access: "a", Refresh: "r", Expiry: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Client: client{ID: "paddock", Secret: "s", Basic: true, TokenURL: "https://login.example/token", Resource: "https://mcp.example/v1"},
	}
	if got := a.load(); got != want {
		t.Errorf("got %+v", got)
	}
}
