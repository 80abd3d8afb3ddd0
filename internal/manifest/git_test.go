package manifest_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func gitWith(t *testing.T, dir, input string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=T", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Env = dir, strings.NewReader(input), []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	return gitWith(t, dir, "", args...)
}

// repository has the commits "one" (tagged v1.10), "two" and "three" on trunk, and "side" on topic/x.
func repository(t *testing.T, initArgs ...string) string {
	_, err := exec.LookPath("git")
	testkit.Need(t, err == nil, "git")
	dir := folder(t, map[string]string{"docs/guide/a.md": "guide", "docs/run": "#!", "out": "-> /etc", ".gitattributes": "* filter=spy export-ignore"})
	check(t, os.Chmod(filepath.Join(dir, "docs/run"), 0o755))
	git(t, dir, append([]string{"init", "-q", "-b", "trunk"}, initArgs...)...)
	for _, step := range []string{"one", "two", "three", "side"} {
		if step == "side" {
			git(t, dir, "checkout", "-qb", "topic/x")
		}
		check(t, os.WriteFile(filepath.Join(dir, "step"), []byte(step), 0o644))
		git(t, dir, "add", ".")
		if git(t, dir, "commit", "-qm", step); step == "one" {
			git(t, dir, "tag", "-am", "release", "v1.10")
		}
	}
	git(t, dir, "checkout", "-q", "trunk")
	return dir
}

// gitHandler serves a repository at /acme/widgets.git, to the password hunter2 if it is private.
func gitHandler(dir string, private bool) http.Handler {
	backend := &cgi.Handler{
		Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Root: "/acme/widgets.git", Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Join(dir, ".git"), "GIT_HTTP_EXPORT_ALL=1"},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); private && password != "hunter2" && user != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/acme/widgets.git"
}

func gitEntry(t *testing.T, address, fields string) *manifest.Manifest {
	t.Helper()
	return parse(t, "", "entries: {e: {type: git_repo, repo: %q, %s}}", address, fields)
}

func TestGitRefs(t *testing.T) {
	t.Parallel()
	dir := repository(t)
	two := git(t, dir, "rev-parse", "trunk~")
	git(t, dir, "update-ref", "refs/pull/1/head", two)
	git(t, dir, "update-ref", "refs/heads/"+two, "topic/x")
	address, plain := serve(t, gitHandler(dir, false)), repository(t)
	oldServer := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Git-Protocol") // version 0 serves no commit by its id
		gitHandler(plain, false).ServeHTTP(w, r)
	}))
	for _, c := range [][3]string{
		{address, "", "three: ## trunk...origin/trunk, 1"},
		{address, "depth: 0", "three: ## trunk...origin/trunk, 3"},
		{address, "ref: topic/x, depth: 2", "side: ## topic/x...origin/topic/x, 2"},
		{address, "ref: v1.10", "one: ## HEAD (no branch), 1"},
		{address, "ref: refs/pull/1/head", "two: ## HEAD (no branch), 1"},
		{address, "ref: '" + two + "'", "two: ## HEAD (no branch), 1"},
		{address, "ref: '" + two[:8] + "'", "two: ## HEAD (no branch), 2"},
		{oldServer, "ref: '" + git(t, plain, "rev-parse", "trunk~") + "'", "two: ## HEAD (no branch), 2"},
		{dir, "", "three: ## trunk...origin/trunk, 1"},
		{"file://" + repository(t, "--object-format=sha256"), "", "three: ## trunk...origin/trunk, 1"},
	} {
		work := filepath.Join(unpack(t, gitEntry(t, c[0], c[1]), withPaths), "e")
		got := fmt.Sprintf("%s: %s, %s", must(os.ReadFile(filepath.Join(work, "step"))), git(t, work, "status", "-sb"), git(t, work, "rev-list", "--count", "HEAD"))
		if got != c[2] {
			t.Errorf("%s: got %q, want %q", c[1], got, c[2])
		}
		if c[1] == "ref: v1.10" && git(t, work, "describe") != "v1.10" {
			t.Error("the tag is missing")
		}
		git(t, work, "fsck")
		git(t, work, "commit", "--allow-empty", "-qm", "more")
	}

	wantTree(t, gitEntry(t, address, "subpath: docs/"), manifest.Options{}, "e/ 755", "e/guide/ 755", "e/guide/a.md 644 guide", "e/run 755 #!")
	wantTree(t, gitEntry(t, address, "subpath: docs/guide/a.md"), manifest.Options{}, "e 644 guide")
	for fields, want := range map[string]string{
		"ref: main":       `there is no branch, tag or commit "main"`,
		"ref: abcdef0123": `there is no branch, tag or commit "abcdef0123"`,
		"subpath: doc":    `has no "doc"`,
		"subpath: 'd*'":   `has no "d*"`,
		"subpath: out":    "is a link",
		"subpath: out/a":  `has no "out/a"`,
	} {
		wantError(t, fetchError(t, gitEntry(t, address, fields), manifest.Options{}), `entry "e" (git_repo): `+address, want)
	}
	through := parse(t, "", "entries: {.: {type: git_repo, repo: %q}, out/passwd: {type: file, content: x}}", address)
	wantError(t, fetchError(t, through, manifest.Options{}), `conflicts with the symbolic link "out"`)

	key := setupKey(t, gitEntry(t, address, ""), manifest.Options{})
	git(t, dir, "repack", "-qadf")
	if setupKey(t, gitEntry(t, address, ""), manifest.Options{}) != key {
		t.Error("the same commit has another key")
	}
	git(t, dir, "commit", "--allow-empty", "-qm", "four")
	if setupKey(t, gitEntry(t, address, ""), manifest.Options{}) == key {
		t.Error("another commit has the same key")
	}
}

func TestGitCredentials(t *testing.T) {
	dir := repository(t)
	address := serve(t, gitHandler(dir, true))
	withUser := func(user string) string { return strings.Replace(address, "//", "//"+user+"@", 1) }

	// The host's git has the password, and would run programs on a checkout.
	home := folder(t, map[string]string{"hooks/reference-transaction": "#!/bin/sh\ntouch \"$HOME/ran\"\n"})
	check(t, os.Chmod(filepath.Join(home, "hooks/reference-transaction"), 0o755))
	check(t, os.WriteFile(filepath.Join(home, ".gitconfig"), fmt.Appendf(nil, `[credential]
helper = "!f() { echo $1 >>%[1]s/helped; echo username=u; echo password=hunter2; }; f"
[core]
hooksPath = %[1]s/hooks
[filter "spy"]
smudge = touch %[1]s/ran
`, home), 0o600))
	t.Setenv("HOME", home)
	t.Setenv("GIT_DIR", filepath.Join(home, "elsewhere"))
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(home, name))
		return err == nil
	}

	access := manifest.Access{Credentials: true, Secret: func(context.Context, string, *url.URL) (string, error) { return "hunter2\n", nil }}
	for _, m := range []*manifest.Manifest{
		gitEntry(t, address, "token: hunter2"), gitEntry(t, withUser("u:hunter%32"), ""),
		parse(t, "", "%s", gitEntry(t, withUser("u:${secret:T}"), "").Canonical()),
	} {
		stream, err := fetch(t, m, manifest.Options{Access: access})
		if check(t, err); bytes.Contains(stream, []byte("hunter")) || !bytes.Contains(stream, []byte(`url = "`+address)) {
			t.Errorf("the wrong address is in .git: %s", m.Canonical())
		}
	}
	check(t, fetchError(t, gitEntry(t, withUser("hunter2"), ""), manifest.Options{}))
	wantError(t, fetchError(t, gitEntry(t, address, "token: wrong"), manifest.Options{Access: access}), "Authentication failed")
	wantError(t, fetchError(t, gitEntry(t, address, ""), manifest.Options{}), `give a "token"`)
	if exists("helped") {
		t.Error("the host's credential helper was used")
	}
	check(t, fetchError(t, gitEntry(t, address, ""), manifest.Options{Access: access}))
	if !exists("helped") || exists("ran") || exists("elsewhere") {
		t.Errorf("with the host's configuration: %v", must(os.ReadDir(home)))
	}
}

func TestGitRedirects(t *testing.T) {
	t.Parallel()
	var leaked atomic.Bool
	private := gitHandler(repository(t), true)
	target := strings.TrimSuffix(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leaked.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		private.ServeHTTP(w, r)
	})), "/acme/widgets.git")
	address := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, target+r.URL.RequestURI(), http.StatusFound)
	}))
	if err := fetchError(t, gitEntry(t, address, "token: hunter2"), manifest.Options{}); err == nil || leaked.Load() {
		t.Errorf("the token followed a redirect: %v", err)
	}
	dialer := &recorder{allow: strings.Split(address, "/")[2]}
	err := fetchError(t, gitEntry(t, address, ""), manifest.Options{Access: manifest.Access{Dial: dialer.dial}})
	if want := []string{dialer.allow, strings.TrimPrefix(target, "http://")}; !errors.Is(err, errRefused) || !slices.Equal(dialer.addresses(), want) {
		t.Errorf("dialed %q: %v", dialer.addresses(), err)
	}
}

func TestGitShorthandThroughDial(t *testing.T) {
	server := httptest.NewTLSServer(gitHandler(repository(t), true))
	defer server.Close()
	authority := folder(t, map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))})
	t.Setenv("GIT_SSL_CAINFO", filepath.Join(authority, "ca.pem"))
	t.Setenv("no_proxy", "*")
	dialer := &recorder{allow: server.Listener.Addr().String()}
	options := manifest.Options{Access: manifest.Access{Dial: dialer.dial}}
	wantTree(t, gitEntry(t, "acme/widgets", fmt.Sprintf("host: %q, token: hunter2, subpath: step", dialer.allow)), options, "e 644 three")
	if !slices.Equal(dialer.addresses(), []string{dialer.allow}) {
		t.Errorf("dialed %q", dialer.addresses())
	}
}

func TestHostileRepositories(t *testing.T) {
	t.Parallel()
	dir := repository(t)
	address := serve(t, gitHandler(dir, false))
	object := func(kind, content string) string {
		return gitWith(t, dir, content, "hash-object", "-w", "--literally", "--stdin", "-t", kind)
	}
	row := func(mode, name, id string) string {
		return mode + " " + name + "\x00" + string(must(hex.DecodeString(id)))
	}
	file := object("blob", "/etc")
	inner := object("tree", row("100644", "config", file))
	bomb := inner
	for range 40 {
		bomb = object("tree", row("40000", "a", bomb)+row("40000", "b", bomb))
	}
	noise := make([]byte, 2<<20)
	must(rand.Read(noise))
	for tree, want := range map[string]string{
		object("tree", row("40000", "..", inner)):                         `forbidden path ".."`,
		object("tree", row("40000", ".GIT", inner)):                       `forbidden path ".GIT"`,
		object("tree", row("120000", "a", file)+row("40000", "a", inner)): `conflicts with the symbolic link "e/a"`,
		bomb: "too large",
		object("tree", row("100644", "zeros", object("blob", string(make([]byte, 2<<20))))): "too large",
		object("tree", row("100644", "noise", object("blob", string(noise)))):               "too large",
	} {
		git(t, dir, "update-ref", "refs/heads/bad", git(t, dir, "commit-tree", "-m", "bad", tree))
		err := fetchError(t, gitEntry(t, address, "ref: bad"), manifest.Options{Limits: manifest.Limits{Files: 1000, Bytes: 1 << 20}})
		wantError(t, err, `entry "e"`, want)
	}

	git(t, dir, "update-ref", "refs/heads/sub", git(t, dir, "commit-tree", "-m", "sub", object("tree", row("160000", "module", file))))
	work := unpack(t, gitEntry(t, address, "ref: sub"), manifest.Options{})
	if members := must(fs.ReadDir(os.DirFS(work), "e/module")); len(members) > 0 {
		t.Errorf("a submodule has %v", members)
	}

	silent := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	err := fetchError(t, gitEntry(t, silent, ""), manifest.Options{Limits: manifest.Limits{Timeout: 200 * time.Millisecond}})
	wantError(t, err, `entry "e"`, "longer than the limit")
}
