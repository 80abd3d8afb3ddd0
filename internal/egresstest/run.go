// Package egresstest checks a back end's sandboxes behind the firewall, with real
// clients. The sandboxes need curl, git, Python, pip, Node, npm, apt and psql.
package egresstest

import (
	"encoding/json"
	"fmt"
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

// Run runs every check. TestMain must call [testkit.Main].
func Run(t *testing.T, backend sandbox.Backend) {
	for _, c := range []struct {
		name string
		run  func(*testing.T, sandbox.Backend)
	}{
		{"Clients", clients}, {"Git", git}, {"Packages", packages}, {"Postgres", postgres}, {"Streams", streams}, {"Gigabyte", gigabyte},
		{"NothingElseLeaves", nothingElseLeaves}, {"SecretStaysOutside", secretStaysOutside}, {"Tightening", tightening},
		{"KeptPolicy", keptPolicy}, {"SecretIsNotStored", secretIsNotStored}, {"Rotation", rotation}, {"Neighbours", neighbours},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, backend) })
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

	mu  sync.Mutex
	log strings.Builder
}

// open starts a sandbox in which upstream.pem holds the test servers' authority.
func open(t *testing.T, backend sandbox.Backend, c sandbox.Config) *box {
	t.Helper()
	b := new(box)
	c.Egress.Audit = func(r egress.Record) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return json.NewEncoder(&b.log).Encode(r)
	}
	var err error
	if b.Sandbox, err = sandbox.Open(t.Context(), backend, c); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, b.Close()) })
	check(t, b.WriteFile(t.Context(), "upstream.pem", testserver.Authority().PEM()))
	return b
}

func openWith(t *testing.T, backend sandbox.Backend, policy string, hosts Hosts) *box {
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
