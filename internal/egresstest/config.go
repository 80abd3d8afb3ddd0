package egresstest

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

// Secret is the value of ${secret:KEY}.
const Secret = "sk-test-4Jq9Zx2Vb7Lm1Rt8Hy"

// Hosts says where a test's servers are.
type Hosts = map[string]netip.AddrPort

// Policy parses a policy that must be valid.
func Policy(t testing.TB, text string) egress.Policy {
	t.Helper()
	p, err := egress.ParsePolicy([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Config returns a firewall that can reach only the given servers of package
// testserver. The test fails if it looks a name up, or dials anything else.
func Config(t testing.TB, policy string, hosts Hosts) egress.Config {
	errOutside := errors.New("this is outside the test")
	return egress.Config{
		Policy: Policy(t, policy), Secrets: egress.Secrets{"KEY": {Value: Secret}}, Resolve: hosts, UpstreamCAs: testserver.Authority().PEM(),
		Lookup: func(_ context.Context, name string) ([]netip.Addr, error) {
			t.Errorf("the gateway looked up %s", name)
			return nil, errOutside
		},
		Dial: func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			for _, server := range hosts {
				if addr == server {
					return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
				}
			}
			t.Errorf("the gateway dialled %v", addr)
			return nil, errOutside
		},
	}
}
