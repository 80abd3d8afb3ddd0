// Package egresstest checks a back end's sandboxes behind the firewall, with real
// clients. The sandboxes need curl, git, Python, pip, Node, npm, apt and psql.
package egresstest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Options says how a back end differs from local.
type Options struct {
	Image string
	// Unprivileged says that commands run as a user who is not root, for whom apt installs nothing.
	Unprivileged bool
	// NoSystemLayer says that snapshots hold only the workspace.
	NoSystemLayer bool
	// Interfaces are those that a sandbox has beside lo, all of which must be down.
	Interfaces []string
	// SlowChannel says that a gigabyte takes minutes, so that only a thorough run sends as much.
	SlowChannel bool
	// Elsewhere is set for a back end that enforces the policy itself. It is called for each
	// sandbox, with the operator's side of a firewall (Resolve, UpstreamCAs, Lookup and Dial),
	// and returns the back end whose far side has that. No audit records are expected then.
	Elsewhere func(t *testing.T, operator egress.Config) sandbox.Backend
	// Skip gives the reason for each check that it cannot pass, by name.
	Skip map[string]string
}

type target struct {
	sandbox.Backend
	Options
}

// Run runs every check. TestMain must call [testkit.Main].
func Run(t *testing.T, backend sandbox.Backend, o Options) {
	unknown := maps.Clone(o.Skip)
	for _, c := range []struct {
		name string
		run  func(*testing.T, target)
	}{
		{"Clients", clients}, {"Git", git}, {"Packages", packages}, {"Postgres", postgres}, {"Streams", streams}, {"Gigabyte", gigabyte},
		{"NothingElseLeaves", nothingElseLeaves}, {"SecretStaysOutside", secretStaysOutside}, {"Tightening", tightening},
		{"KeptPolicy", keptPolicy}, {"SecretIsNotStored", secretIsNotStored}, {"Rotation", rotation}, {"Neighbours", neighbours},
		{"SetupPolicy", setupPolicy},
	} {
		delete(unknown, c.name)
		t.Run(c.name, func(t *testing.T) {
			if reason, ok := o.Skip[c.name]; ok {
				t.Skip(reason)
			}
			if c.name != "Gigabyte" && c.name != "Neighbours" { // which measure the heap
				t.Parallel()
			}
			c.run(t, target{backend, o})
		})
	}
	for name := range unknown {
		t.Errorf("there is no check %s to skip", name)
	}
}

// injecting adds the secret to every request for api.test, and relays relayed.test.
const injecting = `allow: {relayed.test: [], api.test: [{transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]}]}`

// authorized serves only requests that carry the secret.
func authorized(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != Secret && r.Header.Get("Authorization") != "Bearer "+Secret {
			http.Error(w, "no credential", http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "hello") }

// box is a sandbox with its audit log.
type box struct {
	*sandbox.Sandbox
	audited bool

	mu  sync.Mutex
	log strings.Builder
}

// open starts a sandbox in which upstream.pem holds the test servers' authority.
func open(t *testing.T, backend target, c sandbox.Config) *box {
	t.Helper()
	b := &box{audited: backend.Elsewhere == nil}
	c.Egress.Audit = func(r egress.Record) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return json.NewEncoder(&b.log).Encode(r)
	}
	if c.Image = backend.Image; backend.Elsewhere != nil {
		e := c.Egress
		backend.Backend = backend.Elsewhere(t, egress.Config{Resolve: e.Resolve, UpstreamCAs: e.UpstreamCAs, Lookup: e.Lookup, Dial: e.Dial})
		c.Egress = egress.Config{Policy: e.Policy, Offline: e.Offline, Secrets: e.Secrets}
	}
	var err error
	if b.Sandbox, err = sandbox.Open(t.Context(), backend.Backend, c); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, b.Close()) })
	check(t, b.WriteFile(t.Context(), "upstream.pem", testserver.Authority().PEM()))
	return b
}

func openWith(t *testing.T, backend target, policy string, hosts Hosts) *box {
	t.Helper()
	return open(t, backend, sandbox.Config{Egress: Config(t, policy, hosts)})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *box) audit() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.String()
}

// sh returns a script's output, and then its status, as in "text[0]".
func (b *box) sh(t *testing.T, script string) string {
	t.Helper()
	res, err := b.Run(t.Context(), sandbox.Shell("exec 2>&1; "+script))
	check(t, err)
	return fmt.Sprintf("%s[%d]", res.Stdout, res.ExitCode)
}

// want checks that part is in what sh returns.
func (b *box) want(t *testing.T, script, part string) {
	t.Helper()
	if got := b.sh(t, script); !strings.Contains(got, part) {
		t.Errorf("%s\n got %s\nwant %s", script, got, part)
	}
}

func (b *box) need(t *testing.T, program string) {
	t.Helper()
	testkit.Need(t, strings.HasSuffix(b.sh(t, "command -v "+program), "[0]"), program+" in the sandbox")
}

// addClient puts the Go client in the workspace.
func (b *box) addClient(t *testing.T) {
	t.Helper()
	program, err := os.Open(testkit.Build(t, "internal/egresstest/client"))
	check(t, err)
	defer program.Close()
	check(t, b.Write(t.Context(), "client", program, 0o755))
}
