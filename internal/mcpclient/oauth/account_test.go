package oauth

import (
	"net/url"
	"testing"
)

// The flow as a whole is tested through the command, in package mcpserver.
func TestWhichAddressesAreTrusted(t *testing.T) {
	account := func(address string) *Account {
		u, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		return NewAccount(u, nil)
	}
	if account("http://mcp.example/") != nil {
		t.Error("a token would travel in the clear")
	}
	remote, local := account("https://mcp.example/"), account("http://localhost:1/")
	for address, want := range map[string][2]bool{
		"https://login.example/":          {true, true},
		"http://127.0.0.1:2/":             {false, true},
		"https://[::1]/":                  {false, true},
		"http://login.example/":           {},
		"http://localhost.login.example/": {},
		"ftp://localhost/":                {},
		"":                                {},
	} {
		if got := [2]bool{remote.usable(address), local.usable(address)}; got != want {
			t.Errorf("%q: got %v, want %v", address, got, want)
		}
	}
	if remote.key == account("https://mcp.example/other").key {
		t.Error("two URLs share their tokens")
	}
}
