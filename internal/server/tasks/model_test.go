package tasks

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

// The dialer here only records, but for one server that the test starts.
func TestWhereAModelMayBe(t *testing.T) {
	redirector := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://"+strings.Split(r.URL.Path, "/")[1]+"/", http.StatusTemporaryRedirect)
	})
	ceiling, err := egress.ParsePolicy([]byte(`{"allow": ["other.example"]}`))
	if err != nil {
		t.Fatal(err)
	}
	secrets := egress.Secrets{
		"KEY":   {Value: "the model's key", Domains: []string{"public.example:443", "private.example", "redirect.example"}},
		"ASKED": {Value: "a guarded key", Domains: []string{"public.example"}, Ask: true},
	}
	const public, private = "93.184.216.34", "10.0.0.7"
	for _, c := range []struct {
		url, secret   string
		operator      egress.Config
		refusal, dial string
	}{
		{url: "https://public.example", secret: "KEY", dial: public + ":443"},
		{url: "https://PUBLIC.example.:443", secret: "KEY", dial: public + ":443"},
		{url: "http://public.example:8000", dial: public + ":8000"},
		{url: "http://" + private, operator: egress.Config{Grants: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}, dial: private + ":80"},
		{url: "http://" + private, refusal: "blocked"},
		{url: "http://127.0.0.1:8930", refusal: "blocked"},
		{url: "http://[::ffff:10.0.0.7]", refusal: "blocked"},
		{url: "http://169.254.169.254", refusal: "blocked"},
		{url: "https://private.example", secret: "KEY", refusal: "blocked"},
		{url: "https://public.example", secret: "KEY", operator: egress.Config{Ceiling: ceiling}, refusal: "ceiling"},
		{url: "https://public.example", operator: egress.Config{Ceiling: ceiling}, refusal: "ceiling"},
		{url: "https://redirect.example/" + private, dial: redirector.String()},
		{url: "https://redirect.example/other.example", secret: "KEY", dial: redirector.String()},
		{url: "https://other.example", secret: "KEY", refusal: "do not cover"},
		{url: "https://public.example:8443", secret: "KEY", refusal: "do not cover"},
		{url: "https://" + public, secret: "KEY", refusal: "do not cover"},
		{secret: "KEY", refusal: "do not cover api.anthropic.com"},
		{url: "http://public.example:443", secret: "KEY", refusal: "only over https"},
		{url: "https://public.example", secret: "ASKED", refusal: "needs approval"},
		{url: "https://public.example", secret: "sk-pasted", refusal: "not the name of one"},
		{url: "https://public.example@other.example", refusal: "no user"},
		{url: "unix:///run/model.sock", refusal: "must start with"},
		{refusal: "needs a secret"},
	} {
		t.Run(c.url+" "+c.secret, func(t *testing.T) {
			var mu sync.Mutex
			var dialled []string
			config := c.operator
			config.Resolve, config.UpstreamCAs = map[string]netip.AddrPort{"redirect.example": redirector}, testserver.Authority().PEM()
			config.Lookup = func(_ context.Context, name string) ([]netip.Addr, error) {
				if name == "private.example" {
					return []netip.Addr{netip.MustParseAddr(private)}, nil
				}
				return []netip.Addr{netip.MustParseAddr(public)}, nil
			}
			config.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
				mu.Lock()
				defer mu.Unlock()
				if dialled = append(dialled, to.String()); to != redirector {
					return nil, errors.New("only recorded")
				}
				return new(net.Dialer).DialContext(ctx, "tcp", redirector.String())
			}
			spec := api.Model{Provider: "anthropic", Name: "m", BaseURL: c.url, Secret: c.secret}
			m, err := openModel(t.Context(), spec, config, func(context.Context) (egress.Secrets, error) { return secrets, nil })
			if err == nil {
				_, err = m.Respond(t.Context(), agent.Request{Messages: []agent.Message{{Role: agent.RoleUser, Text: "hello"}}})
				_ = m.gateway.Close()
			}
			_, refused := errors.AsType[*api.Error](err)
			mu.Lock()
			defer mu.Unlock()
			if err == nil || refused != (c.refusal != "") || !strings.Contains(err.Error(), c.refusal) || strings.Join(dialled, " ") != c.dial {
				t.Errorf("dialled %v, with the error %v; want %q and %q", dialled, err, c.dial, c.refusal)
			}
		})
	}
}
