package e2b_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const credential = "open-sesame" // as in network.test.ts

// TestClients runs the real npm packages against a real server.
func TestClients(t *testing.T) {
	_, err := exec.LookPath("node")
	testkit.Need(t, err == nil, "Node 22 on PATH")
	_, err = os.Stat("clients/node_modules/e2b")
	testkit.Need(t, err == nil, "E2B's clients (npm --prefix internal/server/e2b/clients ci)")
	err = exec.Command("/usr/bin/python3", "-c", "import importlib.util as u; assert u.find_spec('matplotlib') and u.find_spec('pandas')").Run()
	testkit.Need(t, err == nil, "/usr/bin/python3 with matplotlib and pandas")

	upstream := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+credential, " ", r.Header.Get("Authorization"))
	})
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, testserver.Authority().PEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	s := servertest.Start(t, servertest.Options{Args: []string{"--resolve", "*=" + upstream.String(), "--upstream-ca", roots}})
	t.Cleanup(func() { wantNoCredential(t, s) })
	for client, files := range map[string][]string{
		"e2b":      {"lifecycle", "work", "network", "interpreter"},
		"e2b-2.31": {"lifecycle", "work", "network"},
	} {
		for _, file := range files {
			t.Run(client+"/"+file, func(t *testing.T) {
				t.Parallel()
				cmd := exec.CommandContext(t.Context(), "node", "--test-reporter=tap", "--test-force-exit", file+".test.ts")
				cmd.Dir, cmd.Env = "clients", []string{"E2B_API_URL=" + s.URL, "E2B_SANDBOX_URL=" + s.URL, "E2B_API_KEY=" + s.Tenant(t).Key, "CLIENT=" + client}
				if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(`(?m)^# pass [1-9]`).Match(out) {
					t.Errorf("%v\n%s", err, out)
				}
			})
		}
	}
}

// wantNoCredential looks in the server's log, and in its files that are not compressed.
func wantNoCredential(t *testing.T, s *servertest.Server) {
	if bytes.Contains([]byte(s.Log()), []byte(credential)) {
		t.Error("the log has the credential")
	}
	for _, name := range testkit.FilesWith(s.Home, credential) {
		t.Errorf("%s has the credential", name)
	}
	if testkit.FilesWith(s.Home, "SQLite format 3") == nil {
		t.Error("the database was not among the files")
	}
}
