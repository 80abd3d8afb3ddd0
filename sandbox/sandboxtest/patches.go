package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func init() {
	groups = append(groups, group{"Patches", map[string]func(suite, *testing.T){
		"ApplyAndUndo": suite.applyAndUndo,
		"Refusals":     suite.patchRefusals,
		"Links":        suite.patchLinks,
		"Owners":       suite.patchOwners,
		"Concurrent":   suite.concurrentPatches,
		"FullDisk":     suite.patchOnFullDisk,
		"CutShort":     suite.patchCutShort,
	}})
}

// workspaceState lists every name with its mode, and the content of the files.
const workspaceState = `find . -mindepth 1 -printf '%p %m %l\n' | sort; find . -type f | sort | xargs -r cat`

func v4a(sections string) string { return "*** Begin Patch\n" + sections + "*** End Patch\n" }

func applyPatch(t *testing.T, sb *sandbox.Sandbox, text string) *sandbox.Patch {
	t.Helper()
	p, err := sb.ApplyPatch(t.Context(), text)
	must(t, err)
	return p
}

func refusedFor(t *testing.T, err error, reason string) {
	t.Helper()
	if refusal := (*sandbox.PatchError)(nil); !errors.As(err, &refusal) || string(refusal.Reason) != reason {
		t.Errorf("got the error %v, want a refusal as %q", err, reason)
	}
}

func (s suite) applyAndUndo(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	sh(t, sb, `printf 'a\r\nb\r\n' > f; chmod 2750 f; echo g > gone`)
	before := sh(t, sb, workspaceState)
	text := v4a("*** Update File: /workspace/f\n*** Move to: d/f\n a\n+n\n*** Delete File: gone\n*** Add File: new\n+1\n")
	files, err := sb.CheckPatch(t.Context(), text)
	must(t, err)
	equal(t, "the files after a check", sh(t, sb, workspaceState), before)
	const changes = "[{move d/f f 1 0} {delete gone  0 1} {add new  1 0}]"
	equal(t, "what the check says", fmt.Sprint(files), changes)
	equal(t, "what the patch says", fmt.Sprint(applyPatch(t, sb, text).Files), changes)
	equal(t, "the files", sh(t, sb, workspaceState), "./d 755 \n./d/f 2750 \n./new 644 \na\r\nn\r\nb\r\n1")

	equal(t, "the second id", applyPatch(t, sb, "--- a/new\n+++ b/new\n@@ -1 +1 @@\n-1\n+2\n").ID, 2)
	_, err = sb.UndoPatch(t.Context(), 1)
	refusedFor(t, err, "changed")
	for range 2 {
		_, err = sb.UndoPatch(t.Context(), 0)
		must(t, err)
	}
	equal(t, "the files after undoing", sh(t, sb, workspaceState), before)
	_, err = sb.UndoPatch(t.Context(), 0)
	refusedFor(t, err, "missing")
	log, err := sb.Patches(t.Context())
	must(t, err)
	equal(t, "two undone patches", len(log) == 2 && log[0].Undone && fmt.Sprint(log[0].Files) == changes, true)
}

func (s suite) patchRefusals(t *testing.T) {
	sb := s.borrow(t)
	sh(t, sb, `printf 'x\nx\n' > f; ln -s /tmp out`)
	before := sh(t, sb, workspaceState)
	for reason, section := range map[string]string{
		"syntax": "*** Update File: f\nx\n", "mismatch": "*** Update File: f\n-y\n", "ambiguous": "*** Update File: f\n-x\n",
		"exists": "*** Add File: f\n+x\n", "missing": "*** Delete File: g\n", "outside": "*** Add File: out/x\n+x\n",
	} {
		_, err := sb.ApplyPatch(t.Context(), v4a("*** Add File: first\n+1\n"+section))
		refusedFor(t, err, reason)
	}
	equal(t, "the files", sh(t, sb, workspaceState), before)
}

func (s suite) patchLinks(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	sh(t, sb, "mkdir -m 700 d; echo a > d/f; ln -s f d/alias")
	applyPatch(t, sb, v4a("*** Update File: d/alias\n-a\n+b\n*** Update File: d/alias\n*** Move to: d/moved\n"))
	equal(t, "the files", sh(t, sb, workspaceState), "./d 700 \n./d/f 644 \n./d/moved 777 f\nb")
	_, err := sb.UndoPatch(t.Context(), 1)
	must(t, err)
	equal(t, "the files after undoing", sh(t, sb, workspaceState), "./d 700 \n./d/alias 777 f\n./d/f 644 \na")
}

func (s suite) patchOwners(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	owner := sh(t, sb, "echo a > f; chown 1000:1001 f 2>/dev/null; stat -c %u:%g f") // or the only user
	applyPatch(t, sb, v4a("*** Update File: f\n-a\n+b\n"))
	equal(t, "the owner", sh(t, sb, "stat -c %u:%g f"), owner)
}

func (s suite) concurrentPatches(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	must(t, sb.WriteFile(t.Context(), "f", nil))
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			if _, err := sb.ApplyPatch(t.Context(), v4a(fmt.Sprintf("*** Update File: f\n+%d\n", i))); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	equal(t, "the lines", sh(t, sb, "sort f | tr -d '\n'"), "01234567")
}

func (s suite) patchOnFullDisk(t *testing.T) {
	sb, _ := s.limited(t, sandbox.LimitDisk, sandbox.Limits{Disk: 8 << 20})
	sh(t, sb, "echo a > f")
	_, err := sb.ApplyPatch(t.Context(), v4a("*** Update File: f\n-a\n+b\n*** Add File: new/large\n+"+strings.Repeat("x", 12<<20)+"\n"))
	hitLimit(t, err, sandbox.LimitDisk)
	equal(t, "the files", sh(t, sb, workspaceState), "./f 644 \na")
	equal(t, "the next patch's id", applyPatch(t, sb, v4a("*** Update File: f\n-a\n+b\n")).ID, 1)
}

// The sandbox ends while files are being replaced, as it does when its host is killed.
func (s suite) patchCutShort(t *testing.T) {
	const count = 300
	name := s.name(t)
	sb := s.open(t, sandbox.Config{Name: name})
	applyPatch(t, sb, v4a("*** Add File: first\n"))
	sh(t, sb, fmt.Sprintf("for i in $(seq 1000 %d); do echo old > $i; done", 1000+count-1))
	var sections strings.Builder
	for i := range count {
		fmt.Fprintf(&sections, "*** Update File: %d\n-old\n+new\n", 1000+i)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = sb.ApplyPatch(context.Background(), v4a(sections.String()))
	}()
	testkit.Eventually(t, "the first file is replaced", func() bool {
		data, _ := sb.ReadFile(t.Context(), "1000")
		return string(data) == "new\n"
	})
	must(t, sb.Close())
	<-ended

	sb = s.open(t, sandbox.Config{Name: name})
	state := sh(t, sb, "ls -A | wc -l; cat 1* | sort -u")
	log, err := sb.Patches(t.Context())
	must(t, err)
	if s.NoSystemLayer { // the log may be gone, and then the snapshot had all or nothing
		equal(t, "the files are "+state, state == fmt.Sprint(count+1, "\nold") || state == fmt.Sprint(count+1, "\nnew"), true)
		return
	}
	// On a fast machine the patch may have won.
	equal(t, "the files", state, fmt.Sprint(count+1, map[int]string{1: "\nold", 2: "\nnew"}[len(log)]))
}
