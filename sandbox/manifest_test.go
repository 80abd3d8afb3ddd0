package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func parseManifest(t *testing.T, dir, text string) *sandbox.Manifest {
	t.Helper()
	m, err := sandbox.ParseManifest([]byte(text), dir)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func wantShell(t *testing.T, sb *sandbox.Sandbox, script, want string) {
	t.Helper()
	if got := strings.Join(strings.Fields(localtest.Sh(t, sb, script)), " "); got != want {
		t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

// openRefused returns the error of an Open that must fail with these words.
func openRefused(t *testing.T, c sandbox.Config, words string) error {
	t.Helper()
	sb, err := sandbox.Open(t.Context(), localtest.Backend(t), c)
	if err == nil {
		_ = sb.Close()
	}
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got the error %v, want one with %q", err, words)
	}
	return err
}

func snapshotOf(t *testing.T, sb *sandbox.Sandbox) string {
	t.Helper()
	info, err := sb.Snapshot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return info.ID
}

func hostFile(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755), os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

var hostPaths = sandbox.FetchConfig{HostPaths: true}

func noNetwork(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("no network")
}

func TestManifestFromGo(t *testing.T) {
	skill := func(name string) *sandbox.Manifest {
		m, err := sandbox.NewManifest(".agents", fstest.MapFS{
			"skills/" + name + "/run": {Data: []byte("echo ran " + name), Mode: 0o755}, "skills/" + name + "/raw": {Data: []byte{0xff, 0}}, "empty": {Mode: fs.ModeDir},
		}, map[string]string{"TEXT": "${env:HOME} $${secret:S}", "OWN": "manifest"})
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	m, err := sandbox.MergeManifests(skill("a"), nil, skill("b"), parseManifest(t, "", "entries: {.agents/skills: {type: dir, permissions: '0700'}}"))
	if err != nil {
		t.Fatal(err)
	}
	sb := localtest.Open(t, sandbox.Config{Manifest: m, Env: map[string]string{"OWN": "config"}})
	wantShell(t, sb, `cd .agents; skills/a/run; skills/b/run; od -An -tx1 skills/a/raw; stat -c '%a %u' empty skills skills/a skills/a/raw; echo "$TEXT $OWN"`,
		"ran a ran b ff 00 755 0 700 0 755 0 644 0 ${env:HOME} $${secret:S} config")
	if _, err := sandbox.NewManifest("../out", fstest.MapFS{"a": {}}, nil); err == nil || !strings.HasPrefix(err.Error(), `entries["../out/a"]: the path`) {
		t.Errorf("outside the workspace: %v", err)
	}
	if shown := fmt.Sprint(parseManifest(t, "", "entries: {r: {type: git_repo, repo: a/b, token: hunter2}}")); strings.Contains(shown, "hunter2") {
		t.Errorf("printed as %s", shown)
	}
}

func TestManifestFailureLeavesNoSandbox(t *testing.T) {
	dir := t.TempDir()
	hostFile(t, dir, "big", strings.Repeat("x", 48<<20))
	for words, c := range map[string]sandbox.Config{
		`entry "b" (local_file)`: {Fetch: hostPaths, Manifest: parseManifest(t, dir, "entries: {a: {type: dir}, b: {type: local_file, src: missing}}")},
		"is not allowed here":    {Manifest: parseManifest(t, dir, "entries: {b: {type: local_file, src: big}}")},
		"variable A":             {Manifest: parseManifest(t, dir, "environment: {A: '${env:HOME}'}")},
		"the secret S":           {Fetch: sandbox.FetchConfig{Dial: noNetwork}, Manifest: parseManifest(t, dir, "entries: {b: {type: git_repo, repo: a/b, token: '${secret:S}'}}")},
		"too large":              {Fetch: sandbox.FetchConfig{HostPaths: true, MaxBytes: 1 << 20}, Manifest: parseManifest(t, dir, "entries: {b: {type: local_file, src: big}}")},
		"exited with status 3":   {Manifest: parseManifest(t, dir, "setup: [exit 3]")},
	} {
		c.Name = "manifest-failure"
		_ = openRefused(t, c, words)
		if err := openRefused(t, sandbox.Config{Name: c.Name, Existing: true}, c.Name); !errors.Is(err, sandbox.ErrNotFound) {
			t.Errorf("after %q: %v", words, err)
		}
	}
	// This one fails after the start.
	_ = openRefused(t, sandbox.Config{Fetch: hostPaths, Limits: sandbox.Limits{Disk: 32 << 20}, Manifest: parseManifest(t, dir, "entries: {b: {type: local_file, src: big}}")}, "disk")
}

func TestNamedSandboxKeepsItsManifest(t *testing.T) {
	dir := t.TempDir()
	hostFile(t, dir, "a", "source")
	const text = "entries: {a: {type: local_file, src: a}, key: {type: file, content: k, ephemeral: true}}\nenvironment: {A: '${env:HOST}', E: {value: e, ephemeral: true}}"
	var steps []string
	c := sandbox.Config{Name: "manifest-kept", Manifest: parseManifest(t, dir, text), Fetch: hostPaths, Progress: func(p sandbox.Progress) { steps = append(steps, p.Step) }}
	c.Fetch.Env = func(string) (string, bool) { return "host", true }
	step := func(c sandbox.Config, script, want string) {
		t.Helper()
		sb := localtest.Open(t, c)
		wantShell(t, sb, script, want)
		_ = sb.Close() // the test's end reports an error
	}
	step(c, "cat a; echo work >a", "source")
	if err := os.Remove(filepath.Join(dir, "a")); err != nil || !slices.Contains(steps, "fetching a") {
		t.Fatalf("%v, after the steps %q", err, steps)
	}
	step(c, "cat a key; echo $A $E", "work khost e")
	c.Manifest = nil
	step(c, "cat a key; echo $A $E", "work khost")

	for _, other := range []string{text + "\nsetup: [a]", "entries: {a: {type: local_file, src: a}}", "{}"} {
		c.Manifest = parseManifest(t, dir, other)
		_ = openRefused(t, c, "manifest-kept was made with another manifest")
	}

	// Without the host's variable, the files can be reached, but no command runs.
	sb := localtest.Open(t, sandbox.Config{Name: c.Name})
	if _, err := sb.Stat(t.Context(), "a"); err != nil {
		t.Error(err)
	}
	if _, err := sb.Run(t.Context(), sandbox.Shell("true")); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a command without its environment: %v", err)
	}
}

func TestRestoreFetchesEphemeralEntries(t *testing.T) {
	dir := t.TempDir()
	hostFile(t, dir, "data/a", "first")
	hostFile(t, dir, "code", "code")
	m := parseManifest(t, dir, `entries:
  code: {type: local_file, src: code}
  in/data: {type: local_dir, src: data, ephemeral: true}
  key: {type: file, content: key, ephemeral: true}
environment: {A: kept, E: {value: e, ephemeral: true}}`)
	sb := localtest.Open(t, sandbox.Config{Manifest: m, Fetch: hostPaths})
	localtest.Sh(t, sb, "echo work >code; touch in/data/scratch")
	id := snapshotOf(t, sb)
	hostFile(t, dir, "data/a", "second")

	const show = "find . -type f | sort; cat code in/data/a; echo \" $A $E\""
	fork := localtest.Open(t, sandbox.Config{From: id, Fetch: hostPaths})
	if wantShell(t, fork, show, "./code ./in/data/a work second kept"); !slices.Equal(fork.Restored().Withheld, []string{"key", "$E"}) {
		t.Errorf("withheld: %q", fork.Restored().Withheld)
	}
	fork = localtest.Open(t, sandbox.Config{From: id, Manifest: m, Fetch: hostPaths})
	if wantShell(t, fork, show, "./code ./in/data/a ./key work second kept e"); len(fork.Restored().Withheld) > 0 {
		t.Errorf("withheld: %q", fork.Restored().Withheld)
	}
	// A snapshot grants nothing of the host.
	if err := openRefused(t, sandbox.Config{From: id}, `entry "in/data"`); !errors.Is(err, fs.ErrPermission) {
		t.Error(err)
	}
}

func TestManifestOnTopOfSnapshot(t *testing.T) {
	sb := localtest.Open(t, sandbox.Config{Manifest: parseManifest(t, "", `
entries: {task: {type: file, content: "one "}, notes: {type: file, content: "none "}}
environment: {A: old, B: old}
setup: [echo first >>log]`)})
	localtest.Sh(t, sb, "echo work >notes")
	c := sandbox.Config{Name: "manifest-on-top", From: snapshotOf(t, sb), Manifest: parseManifest(t, "", `
entries: {task: {type: file, content: "two "}, notes: {type: file, content: "none "}, more: {type: file, content: "more "}}
environment: {A: new}
setup: [cat notes task >>log]`)}
	for range 2 {
		fork := localtest.Open(t, c)
		wantShell(t, fork, "cat task notes more log; echo $A $B", "two work more first work two new old")
		_ = fork.Close()
	}
	c.Manifest = parseManifest(t, "", "entries: {task: {type: file, content: three}}")
	_ = openRefused(t, c, "another manifest")
}
