package egress

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

// withKey fills in SET, a transform with the secret, and PASS, the same for a forwardURL.
var withKey = strings.NewReplacer("SET", `transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]`, "PASS", `forwardHeaders: {X-Key: "${secret:KEY}"}`).Replace

func bound(domains ...string) Secrets { return Secrets{"KEY": {Value: secret, Domains: domains}} }

func TestASecretStaysWithinItsBounds(t *testing.T) {
	api, asks := bound("api.test"), Secrets{"KEY": {Value: secret, Ask: true}}
	for _, c := range []struct {
		secrets      Secrets
		allow, fault string
	}{
		{api, `api.test: [{SET}], other.test: []`, ""},
		{api, `"API.test.:8443": [{SET}]`, ""},
		{api, `api.test: [{SET}], evil.test: [{SET}]`, "to evil.test"},
		{api, `"*": [{SET}]`, "to *"},
		{api, `"*.api.test": [{SET}]`, "to *.api.test"},
		{api, `"api.*": [{SET}]`, "to api.*"},
		{api, `evil.test: [{transform: [{headers: {A: "${base64:u:${secret:KEY}}"}}]}]`, "to evil.test"},
		{api, `api.test: [{SET, plainHTTP: true}]`, "to api.test in plain HTTP"},
		{api, `api.test: [{transform: [{headers: {A: "${secret:KEY}"}}, {headers: {host: "evil.test:443"}}]}]`, "to evil.test, by its Host header"},
		{api, `api.test: [{transform: [{headers: {A: "${secret:KEY}", Host: "API.test:443"}}]}]`, ""},
		{api, `api.test: [{forwardURL: "https://evil.test/", PASS}]`, "to evil.test:443"},
		{api, `"*": [{forwardURL: "https://api.test/", PASS}]`, ""},
		{api, `a.test: [{forwardURL: "http://api.test/", PASS, plainHTTP: true}]`, "to api.test:80 in plain HTTP"},
		{api, `a.test: [{forwardURL: "https://api.test/", forwardHeaders: {A: "${secret:KEY}", Host: evil.test}}]`, "to evil.test, by its Host header"},
		{bound("*.*"), `a.test: [{forwardURL: "https://192.0.2.1/", PASS}]`, "to 192.0.2.1:443"},
		{bound("api.test:443"), `api.test: [{SET}]`, "to api.test"},
		{bound("api.test:443"), `"api.test:443": [{SET}], a.test: [{forwardURL: "https://api.test", PASS}]`, ""},
		{bound("api.test:443"), `a.test: [{forwardURL: "https://api.test:444", PASS}]`, "to api.test:444"},
		{bound("x.test", "*.api.test"), `"eu.*.api.test": [{SET}], "*.eu.api.test": [{SET}], x.test: [{SET}]`, ""},
		{bound("*.api.test"), `api.test: [{SET}]`, "to api.test"},
		{bound([]string{}...), `api.test: [{SET}]`, "to api.test"},
		{bound("https://api.test"), `api.test: [{SET}]`, `domain "https://api.test"`},
		{bound("https://api.test"), `api.test: []`, ""},
		{asks, `api.test: [{SET, ask: true}, {transform: []}]`, ""},
		{asks, `api.test: [{match: {method: [POST]}, ask: true, SET}, {SET}]`, "needs approval"},
		{asks, `api.test: [{forwardURL: "https://api.test/", PASS}]`, "needs approval"},
	} {
		p := mustParse(t, "allow: {"+withKey(c.allow)+"}")
		_, atStart := NewGateway(Config{Policy: p, Secrets: c.secrets})
		closed, unbound := must(NewGateway(Config{Secrets: c.secrets})), must(NewGateway(Config{Policy: p, Secrets: bound()}))
		for _, err := range []error{atStart, closed.SetPolicy(p), unbound.SetSecrets(c.secrets)} {
			if text := fmt.Sprint(err); (err == nil) != (c.fault == "") || strings.Contains(text, secret) ||
				err != nil && (!strings.Contains(text, c.fault) || !strings.Contains(text, "secret KEY")) {
				t.Errorf("%v under %s: %v, want %q", c.secrets, c.allow, err, c.fault)
			}
		}
		if c.fault != "" && closed.Policy().Secrets() != nil {
			t.Errorf("%s is in force", c.allow)
		}
	}
}

func TestDomainsAreCopied(t *testing.T) {
	given := bound("api.test")
	g := must(NewGateway(Config{Secrets: given}))
	if given["KEY"].Domains[0] = "*"; g.SetPolicy(mustParse(t, withKey(`allow: {evil.test: [{SET}]}`))) == nil {
		t.Error("a later change of the caller's list has widened the secret")
	}
}

// A server that sees its own guesses masked can find the secret a byte at a time.
func TestOnlyASecretsOwnDomainsAreMasked(t *testing.T) {
	server := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Host, " ", strings.Contains(fmt.Sprint(r.Header), secret), " ", secret)
	})
	r := newRig(t, withKey(`allow: {
		api.test: [
			{match: {path: {exact: /forward}}, forwardURL: "https://evil.test"},
			{match: {path: {exact: /front}}, transform: [{headers: {Host: evil.test}}]},
			{SET}],
		evil.test: [{match: {path: {exact: /forward}}, forwardURL: "https://api.test", PASS}]}`),
		Config{Secrets: bound("api.test"), Resolve: hosts{"*": server}})
	c := r.client(true)
	get(c, "https://api.test/").want(t, 200, "api.test true "+stars)
	get(c, "https://evil.test/forward").want(t, 200, "api.test true "+stars)
	for _, url := range []string{"https://api.test/forward", "https://api.test/front", "https://evil.test/"} {
		get(c, url).want(t, 200, "evil.test false "+secret)
	}
	r.setPolicy(`allow: {api.test: [{match: {path: {exact: /forward}}, forwardURL: "https://evil.test"}]}`)
	get(c, "https://api.test/").want(t, 200, "api.test false "+stars)
	get(c, "https://api.test/forward").want(t, 200, "evil.test false "+secret)
}

func TestAnApprovalDoesNotCoverASecretThatIsAddedLater(t *testing.T) {
	var r *rig
	r = newRig(t, `allow: {api.test: [{ask: true}]}`, Config{
		Secrets: Secrets{"KEY": {Value: secret, Ask: true}}, Resolve: hosts{"api.test": testserver.HTTPS(t, report)},
		Ask: func(context.Context, Approval) error {
			return r.SetPolicy(mustParse(t, withKey(`allow: {api.test: [{ask: true, SET}]}`)))
		},
	})
	get(r.client(true), "https://api.test/").want(t, 403, "policy-changed")
	r.wantTraffic("", "")
	get(r.client(true), "https://api.test/").want(t, 200, "with key")
}

func TestAsks(t *testing.T) {
	if (Policy{}).Asks() || mustParse(t, injecting).Asks() || !mustParse(t, asking).Asks() {
		t.Error("Asks is wrong")
	}
}
