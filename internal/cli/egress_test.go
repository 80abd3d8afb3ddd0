package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

const apiKey = "sk-cli-8Kd2Wq7Zx4Nb"

// withAPI starts api.test, and returns the flags that lead to it and a count of its requests.
func withAPI(t *testing.T, s *shell) (flags []string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "%s %s %t", r.Method, body, r.Header.Get("Authorization") == "Bearer "+apiKey)
	})
	s.env = append(s.env, "API_KEY="+apiKey, "PADDOCK_PROXY=")
	s.write("ca.pem", string(testserver.Authority().PEM()))
	s.write("closed.json", `"deny-all"`)
	s.write("p.yaml", `allow: {api.test: [
		{match: {path: {exact: /late}}, ask: {timeout: 300ms}},
		{match: {path: {exact: /pay}}, ask: true, transform: &key [{headers: {Authorization: "Bearer ${secret:API_KEY}"}}]},
		{transform: *key}]}`)
	return []string{"--secret", "API_KEY", "--resolve", "api.test=" + server.String(), "--upstream-ca", "ca.pem"}, requests
}

func (e ending) wantParts(t *testing.T, want ending) {
	t.Helper()
	if e.status != want.status || !strings.Contains(e.stdout, want.stdout) || !strings.Contains(e.stderr, want.stderr) || strings.Contains(e.stdout+e.stderr, apiKey) {
		t.Errorf("got %+v, want %+v", e, want)
	}
}

func execCurl(flags []string, more string, curl ...string) []string {
	return slices.Concat([]string{"exec", "-q"}, flags, strings.Fields(more), []string{"--", "curl", "-sS"}, curl)
}

func TestExecBehindTheFirewall(t *testing.T) {
	s := newSandboxShell(t)
	flags, _ := withAPI(t, &s)
	s.run("", execCurl(flags, "", "https://api.test/")...).wantParts(t, ending{"", "Could not resolve host", 6})
	s.run("", execCurl(flags, "--name firewalled --policy p.yaml --audit log", "https://api.test/")...).wantParts(t, ending{"GET  true", "", 0})
	s.run("", execCurl(flags, "--name firewalled", "https://api.test/")...).wantParts(t, ending{"GET  true", "", 0})
	s.run("", execCurl(nil, "--name firewalled", "https://api.test/")...).wantParts(t, ending{"", "the secret API_KEY was not given", 125})
	s.run("", "policy", "draft", "log").wantParts(t, ending{`"api.test"`, "had rules", 0})

	// Only the record holds the policy, and nothing that is kept for the name holds the secret.
	references := 0
	_ = filepath.WalkDir(strings.TrimPrefix(s.env[0], "PADDOCK_HOME="), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(path, "firewalled") && strings.HasSuffix(path, ".json") {
			data, _ := os.ReadFile(path)
			if references += bytes.Count(data, []byte("${secret:API_KEY}")); bytes.Contains(data, []byte(apiKey)) {
				t.Errorf("the secret is in %s", path)
			}
		}
		return nil
	})
	if references == 0 {
		t.Error("the kept policy was not found")
	}
	s.run("", execCurl(nil, "--name firewalled --policy closed.json", "https://api.test/")...).wantParts(t, ending{status: 6})
	s.run("", execCurl(flags, "--name firewalled", "https://api.test/")...).wantParts(t, ending{status: 6})
	s.run("", execCurl(flags, "--policy p.yaml --audit /dev/full", "https://api.test/")...).wantParts(t, ending{"", "so the firewall was closed", 125})
}

func TestFirewallFlagMistakes(t *testing.T) {
	s := newSandboxShell(t)
	withAPI(t, &s)
	for flags, want := range map[string]ending{
		"--policy p.yaml":                         {"", "add --secret API_KEY", 125},
		"--policy ca.pem":                         {"", "--policy: ca.pem: line 1", 125},
		"--policy p.yaml --policy closed.json":    {"", "one file", 2},
		"--policy=":                               {"", "one file", 2},
		"--secret NOT_SET":                        {"", "--secret NOT_SET: no environment variable", 125},
		"--secret " + apiKey:                      {"", "--secret number 1", 125},
		"--secret API_KEY=" + apiKey:              {"", "without $ or =", 125},
		"--resolve api.test":                      {"", "HOST=ADDR:PORT", 2},
		"--resolve a=[::1]:1 --resolve a=[::1]:2": {"", "two addresses", 125},
		"--grant 10.1.2.3/8":                      {"", "give 10.0.0.0/8 for the range", 2},
		"--upstream-ca p.yaml":                    {"", "no PEM certificate", 125},
		"--proxy http://u:" + apiKey + "%@p.test": {"", "percent-encoded", 125},
	} {
		s.run("", execCurl(nil, flags, "--version")...).wantParts(t, want)
	}
}

func TestHeldRequestsAreAnsweredFromAnotherTerminal(t *testing.T) {
	s := newSandboxShell(t)
	flags, requests := withAPI(t, &s)
	s.run("", execCurl(flags, "--policy p.yaml", "https://api.test/late")...).wantParts(t, ending{"nobody answered within 300ms", "paddock resume ", 0})
	for _, c := range []struct{ flag, value, want string }{
		{"--deny", "%.0sall", "a person denied it"}, {"--resolve", `%s={"approved": false, "reason": "too much"}`, "too much"}, {"--approve", "%s", "POST 100 true"},
	} {
		done := make(chan ending, 1)
		go func() { done <- s.run("", execCurl(flags, "--policy p.yaml", "-d", "100", "https://api.test/pay")...) }()
		var waiting []struct {
			RunID         string
			Interruptions []struct {
				ID, Function string
				Payload      struct{ Kind string }
			}
		}
		testkit.Eventually(t, "the request is listed", func() bool {
			return json.Unmarshal([]byte(s.run("", "approvals", "--json").stdout), &waiting) == nil && len(waiting) == 1
		})
		in := waiting[0].Interruptions[0]
		if in.Function != "egress.request" || in.Payload.Kind != "approval" || requests.Load() != 0 {
			t.Errorf("%+v, after %d requests", in, requests.Load())
		}
		s.run("", "approvals").wantParts(t, ending{`egress.request({"method":"POST","url":"https://api.test/pay"`, "", 0})
		s.run("", "resume", waiting[0].RunID, c.flag, fmt.Sprintf(c.value, in.ID)).wantParts(t, ending{"", `"body":"100"`, 0})
		(<-done).wantParts(t, ending{c.want, waiting[0].RunID, 0})
		s.run("", "resume", waiting[0].RunID, "--approve", "all").wantParts(t, ending{status: 1})
	}
}

func TestRunWithFetch(t *testing.T) {
	s := newShell(t)
	flags, requests := withAPI(t, &s)
	run := func(more ...string) ending {
		return s.run("", slices.Concat([]string{"run", "-e", "return (await fetch('https://api.test/', {method: 'PUT', body: 'x'})).text()"}, more)...)
	}
	run().wantParts(t, ending{"", "fetch is not defined", 1})
	run(flags...).wantParts(t, ending{"", "need --policy", 2})
	run("--policy", "closed.json").wantParts(t, ending{"", "blocked api.test:443", 1})
	flags = append(flags, "--policy", "p.yaml")
	run(flags...).wantParts(t, ending{"PUT x true", "", 0})

	paused := run(append(flags, "--ask", "fetch", "--json")...)
	if paused.wantParts(t, ending{`"function":"fetch:request"`, "", 3}); paused.stderr != "" || requests.Load() != 1 {
		t.Errorf("%q, after %d requests", paused.stderr, requests.Load())
	}
	if err := os.Rename(filepath.Join(s.dir, "p.yaml"), filepath.Join(s.dir, "aside")); err != nil {
		t.Fatal(err)
	}
	s.write("p.yaml", "allow: [api.test]")
	s.run(paused.stdout, "resume", "-", "--approve", "all").wantParts(t, ending{"", "not as they were when the run paused", 1})
	if err := os.Rename(filepath.Join(s.dir, "aside"), filepath.Join(s.dir, "p.yaml")); err != nil {
		t.Fatal(err)
	}
	s.run(paused.stdout, "resume", "-", "--approve", "all").wantParts(t, ending{"PUT x true", "", 0})
}
