package cli_test

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// privateRepository serves a repository with main.txt to those who have the password.
func privateRepository(t *testing.T, password string) (host string) {
	_, err := os.Stat("/usr/bin/git")
	testkit.Need(t, err == nil, "Debian's git")
	dir := t.TempDir()
	create := exec.Command("sh", "-ec", "git init -qb main; echo code >main.txt; git add .; git -c user.name=T -c user.email=t@example.com commit -qm first")
	create.Dir, create.Env = dir, []string{"PATH=/usr/bin:/bin"}
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	backend := &cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given == password {
			backend.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestManifestOfEveryKind(t *testing.T) {
	s := newSandboxShell(t)
	s3, azure := blobtest.S3(t), blobtest.Azure(t)
	s3.Put(t, "in/object", []byte("s3\n"))
	azure.Put(t, "in/object", []byte("azure\n"))
	s3.Put(t, "gcs/in/object", []byte("gcs\n")) // with an HMAC key, GCS speaks S3's protocol
	const password = "git-password"
	credentials := []string{password, s3.Source.Secret, azure.Source.Secret}
	store := t.TempDir()
	s.env = append(append(s.env, s3.Env...), "R2_KEY="+s3.Source.Secret, "PADDOCK_STORE="+store, "HOME="+s.dir)
	if err := os.MkdirAll(filepath.Join(s.dir, "conf/tools"), 0o700); err != nil {
		t.Fatal(err)
	}
	s.write("conf/tools/tool", "tool\n")
	s.write("conf/local.yaml", "\ufeff# as Windows saves it\r\nentries:\r\n  tools: {type: local_dir, src: tools}\r\n  one: {type: local_file, src: tools/tool}\r\n"+
		"  d: {type: dir, children: {inline: {type: file, content: \"inline\\n\"}}}\r\nenvironment: {MODE: fast}\r\n")
	s.write("remote.yaml", fmt.Sprintf(`entries:
  app: {type: git_repo, repo: "http://me:%s@%s/.git"}
  s3: {type: s3_mount, bucket: test-bucket, endpoint_url: %q, prefix: in}
  r2: {type: r2_mount, account_id: a, bucket: test-bucket, custom_domain: %[3]q, prefix: in/object, access_key_id: %q, secret_access_key: "${secret:R2_KEY}"}
  azure: {type: azure_blob_mount, account: testaccount, container: test-bucket, endpoint: %q, account_key: %q}
  gcs: {type: gcs_mount, bucket: test-bucket, endpoint_url: %[3]q, prefix: gcs, access_id: %[4]q, secret_access_key: "${secret:R2_KEY}", ephemeral: false}
setup: [cat s3/object >made]`, password, privateRepository(t, password), s3.Source.Endpoint, s3.Source.KeyID, azure.Source.Endpoint, azure.Source.Secret))

	succeed := func(args ...string) ending {
		t.Helper()
		got := s.run("", args...)
		if got.status != 0 {
			t.Fatalf("%q: %+v", args, got)
		}
		return got
	}
	wantWords := func(got ending, want string) {
		t.Helper()
		if strings.Join(strings.Fields(got.stdout), " ") != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
	create := []string{"exec", "-q", "--name", "every-kind", "--manifest", "conf/local.yaml", "--manifest", "remote.yaml"}
	if got := s.run("", append(create, "true")...); got.status != 125 || !strings.Contains(got.stderr, `entry "gcs" (gcs_mount): secret_access_key: the secret R2_KEY: give it with --secret R2_KEY`) {
		t.Errorf("without the secret: %+v", got)
	}
	wantWords(succeed(append(create, "--secret", "R2_KEY", "sh", "-c", "cat tools/tool one d/inline app/main.txt s3/object r2 azure/in/object gcs/in/object made; echo $MODE; git -C app status -sb")...),
		"tool tool inline code s3 s3 azure gcs s3 fast ## main...origin/main")

	seen := map[string]string{"the sandbox": succeed("exec", "-q", "--name", "every-kind", "sh", "-c", "env; find /workspace /etc /tmp /root /home -type f -exec cat {} + 2>/dev/null; true").stdout}
	id := strings.TrimSpace(succeed("snapshot", "create", "every-kind").stdout)
	record, err := os.ReadFile(filepath.Join(localtest.Config(t).Dir, "sandboxes/every-kind/record.json"))
	if seen["the record"] = string(record); err != nil || !strings.Contains(seen["the record"], "${secret:R2_KEY}") {
		t.Errorf("the record is %s, %v", record, err)
	}
	opened, err := snapshot.Open(snapshot.Config{Dir: store})
	if err != nil {
		t.Fatal(err)
	}
	all, err := opened.List(t.Context(), "")
	if err != nil || len(all) < 2 {
		t.Fatalf("%d snapshots, %v", len(all), err)
	}
	for _, info := range all {
		stored, err := (*snapstore.Store)(opened).Get(t.Context(), info.ID)
		if err != nil {
			t.Fatal(err)
		}
		workspace := succeed("snapshot", "export", info.ID).stdout
		if seen["snapshot "+info.ID] = string(stored.Meta) + workspace + succeed("snapshot", "export", "--system", info.ID).stdout; strings.Contains(workspace, "s3/object") {
			t.Errorf("snapshot %s has an ephemeral entry", info.ID)
		}
	}
	for where, text := range seen {
		for _, credential := range credentials {
			if strings.Contains(text, credential) {
				t.Errorf("%s has the credential %s", where, credential)
			}
		}
	}

	// A fork gets today's objects, except where the credential was written out.
	s3.Put(t, "in/object", []byte("newer\n"))
	got := succeed("exec", "-q", "--from", id, "--secret", "R2_KEY", "sh", "-c", "cat s3/object r2 gcs/in/object made app/main.txt; test ! -e azure")
	if wantWords(got, "newer newer gcs s3 code"); !strings.Contains(got.stderr, "the sandbox lacks azure,") {
		t.Errorf("no warning: %+v", got)
	}
}

func TestManifestMistakes(t *testing.T) {
	s := newSandboxShell(t)
	s.write("a.json", `{"entries": {"a": {"type": "file", "content": "a"}}}`)
	for text, want := range map[string]string{
		"entries:\n  a: {type: file, contents: b}":      `--manifest: b.yaml: line 2, column 19: entries.a.contents: unknown key; did you mean "content"?`,
		"entries: {a: {type: file, content: b}}":        `the manifests define the entry "a" differently`,
		"entries: {b: {type: local_dir, src: missing}}": `entry "b" (local_dir)`,
		"setup: [expr 40 + 2; exit 9]":                  "\n42",
	} {
		got := s.run("", "exec", "-q", "--name", "mistaken", "--manifest", "a.json", "--manifest", s.write("b.yaml", text), "echo", "ran")
		if got.status != 125 || got.stdout != "" || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: %+v", text, got)
		}
	}
	if got := s.run("", "sandbox", "ls"); got.status != 0 || strings.Contains(got.stdout, "mistaken") {
		t.Errorf("sandboxes: %+v", got)
	}
}

func TestManifestLeavesOutTheStateFolder(t *testing.T) {
	s := newSandboxShell(t)
	s.env = append(s.env, "PADDOCK_HOME="+filepath.Join(s.dir, "state"))
	t.Cleanup(func() { s.run("", "sandbox", "prune") })
	if got := s.run("", "exec", "-q", "--manifest", s.write("m.yaml", "entries: {.: {type: local_dir, src: .}}"), "ls"); got.stdout != "m.yaml\n" {
		t.Errorf("got %+v", got)
	}
}
