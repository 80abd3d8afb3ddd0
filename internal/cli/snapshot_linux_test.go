package cli_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

// snapshotShell is a shell with a store of its own.
type snapshotShell struct{ shell }

func newSnapshotShell(t *testing.T) snapshotShell {
	s := newSandboxShell(t)
	s.env = append(s.env, "PADDOCK_STORE="+filepath.Join(s.dir, "store"))
	return snapshotShell{s}
}

// says runs a command, and checks its status and a part of its standard error.
func (s snapshotShell) says(status int, stderr string, args ...string) string {
	s.t.Helper()
	e := s.run("", args...)
	if e.status != status || !strings.Contains(e.stderr, stderr) {
		s.t.Fatalf("%q: got %+v, want status %d and %q", args, e, status, stderr)
	}
	return strings.TrimSpace(e.stdout)
}

func (s snapshotShell) prints(want string, args ...string) {
	s.t.Helper()
	if got := s.says(0, "", args...); got != want {
		s.t.Fatalf("%q: got %q, want %q", args, got, want)
	}
}

func (s snapshotShell) create(name string) string {
	s.t.Helper()
	e := s.run("", "snapshot", "create", name)
	if !regexp.MustCompile(`^[0-9a-f]{32}\n$`).MatchString(e.stdout) || e.status != 0 {
		s.t.Fatalf("got %+v", e)
	}
	return strings.TrimSpace(e.stdout)
}

func TestSnapshotCommands(t *testing.T) {
	s := newSnapshotShell(t)
	s.says(1, "no such sandbox", "snapshot", "create", "snap")
	s.says(125, "no such snapshot", "exec", "--from", "snap", "--", "true")
	s.prints("", "exec", "--name", "snap", "--", "sh", "-c", "echo one > f; echo tool > /opt/tool")
	id := s.create("snap")
	s.prints("", "exec", "--name", "snap", "--", "sh", "-c", `echo two > f; mkdir d; touch "$(printf 'd/\033[2J')"`)
	s.prints("one\ntool", "exec", "--from", id, "--", "cat", "f", "/opt/tool")
	s.prints("A d/\nA \"d/\\x1b[2J\"\nA f", "snapshot", "changes", "snap")
	s.prints("A d/\nA \"d/\\x1b[2J\"\nM f", "snapshot", "changes", "snap", "--since", id)
	s.prints("D d/\nD \"d/\\x1b[2J\"\nM f", "snapshot", "changes", "snap", id)
	s.says(2, "either", "snapshot", "changes", "snap", id, "--since", id)

	s.says(0, "the files that snap had are snapshot", "snapshot", "rollback", "snap", id[:8])
	s.prints("f", "exec", "--name", "snap", "--", "ls")
	var list []struct{ ID string }
	if err := json.Unmarshal([]byte(s.says(0, "", "snapshot", "ls", "snap", "--json")), &list); err != nil || len(list) != 4 || list[1].ID != id {
		t.Fatalf("listed %v, %v", list, err)
	}
	s.says(1, "is the latest of", "snapshot", "rm", "snap")

	s.prints("", "snapshot", "export", id, "out.tar")
	s.says(1, "no such snapshot", "snapshot", "export", "missing", "out.tar")
	imported := s.says(0, "", "snapshot", "import", "out.tar")
	s.prints("one", "exec", "--from", imported, "--own-copy", "--", "cat", "f")
	s.says(1, "not a tarball", "snapshot", "import", s.write("notes.txt", "text"))

	s.prints("", "sandbox", "rm", "snap")
	s.prints("", "exec", "--name", "snap", "--no-snapshot", "--", "ls")
	s.prints("Snapshots that are whole: 2", "snapshot", "verify")
	s.prints("", "snapshot", "rm", id, imported)
	s.says(0, "", "snapshot", "gc")
	if packs, _ := filepath.Glob(filepath.Join(s.dir, "store", "packs", "*")); len(packs) > 0 {
		t.Errorf("%v are left", packs)
	}
}

func TestSnapshotDiffSuitsGit(t *testing.T) {
	_, err := exec.LookPath("git")
	testkit.Need(t, err == nil, "git")
	s := newSnapshotShell(t)
	s.prints("", "exec", "--name", "diffs", "--", "sh", "-c", `seq 100 > text; printf 'a\0b' > binary; echo x > gone; echo x > mode; ln -s text link
echo x > to-folder; mkdir to-file .git; echo x > to-file/x; echo x > to-link; printf 'no newline' > 'with space'`)
	before := s.create("diffs")
	s.prints("", "exec", "--name", "diffs", "--", "sh", "-c", `sed -i s/50/fifty/ text; printf 'c\0d' > binary; rm -r gone to-*; chmod +x mode; ln -sf mode link
mkdir to-folder; echo y > to-folder/y; echo y > to-file; ln -s / to-link; echo more >> 'with space'; touch empty é .git/index; truncate -s 1G huge`)
	s.says(1, `"huge" has over 64 MiB`, "snapshot", "diff", before, "diffs")
	s.write("changes.patch", s.run("", "snapshot", "diff", "diffs", "--since", before, "--exclude", "huge").stdout)
	s.prints("", "snapshot", "export", before, "a.tar")
	s.prints("", "snapshot", "export", "diffs", "b.tar")
	check := exec.Command("sh", "-ec", `mkdir a b; tar -xf a.tar -C a; tar -xf b.tar -C b; rm -r a/.git b/.git b/huge
cd a; git apply ../changes.patch; test -x mode; diff -r --no-dereference . ../b`)
	check.Dir = s.dir
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestASandboxIsRebuiltFromS3(t *testing.T) {
	s, bucket := newSnapshotShell(t), blobtest.S3(t)
	s.env = append(append(s.env, bucket.Env...), "PADDOCK_STORE="+bucket.URL("paddock"))
	s.prints("", "exec", "--name", "rebuilt", "--", "sh", "-c", "echo work > f")
	if err := os.Remove(filepath.Join(localtest.Config(t).Dir, "sandboxes", "rebuilt", "record.json")); err != nil {
		t.Fatal(err)
	}
	if got := s.says(0, "was rebuilt from snapshot", "exec", "--name", "rebuilt", "--", "cat", "f"); got != "work" {
		t.Errorf("got %q", got)
	}
	s.prints("", "sandbox", "rm", "rebuilt")
	s.says(1, "no such sandbox", "snapshot", "create", "rebuilt")
}

func TestRollbackOptions(t *testing.T) {
	s := newSnapshotShell(t)
	manifest := s.write("manifest.yaml", "entries: {.env: {type: file, content: private, ephemeral: true}}")
	s.prints("", "exec", "--name", "options", "--manifest", manifest, "--", "touch", "good")
	id := s.create("options")
	s.says(125, "4095", "exec", "--name", "options", "--", "bash", "-c", `rm good; for i in $(seq 30); do d=$(printf %0200d 0); mkdir $d; cd $d; done`)
	s.says(1, "discard", "snapshot", "rollback", "options", id)
	s.says(0, "", "snapshot", "rollback", "options", id, "--discard", "--manifest", manifest)
	s.prints("good\nprivate", "exec", "--name", "options", "--", "sh", "-c", "ls; cat .env")
	s.prints("", "sandbox", "rm", "options")
}

func TestImportedOwnersAndCachedSetups(t *testing.T) {
	s := newSnapshotShell(t)
	testkit.Need(t, os.Geteuid() == 0, "root")
	s.write("owned.tar", s.run("", "exec", "sh", "-c", "touch f; tar -c --owner 7 --group 7 f").stdout)
	for want, flags := range map[string][]string{"0": nil, "7": {"--keep-owners"}} {
		s.prints(want, "exec", "--from", s.says(0, "", append([]string{"snapshot", "import", "owned.tar"}, flags...)...), "stat", "-c", "%u", "f")
	}

	call := []string{"exec", "--manifest", s.write("manifest.yaml", "setup: {commands: [cat /proc/sys/kernel/random/uuid > run]}"), "cat", "run"}
	first := s.says(0, "", call...)
	s.says(0, "", "snapshot", "gc")
	s.prints(first, call...)
	s.says(0, "", "snapshot", "gc", "--setups")
	if s.says(0, "", call...) == first {
		t.Error("the setup did not run again")
	}
}
