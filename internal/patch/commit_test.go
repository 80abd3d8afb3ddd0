//go:build unix

package patch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

var (
	busyBefore = files{"f": "600:a\n", "gone": "g\n", "moved": "m\n", "d/e/x": "x\n"}
	busyPatch  = v4a("*** Update File: f\n-a\n+b\n*** Delete File: gone\n*** Update File: moved\n*** Move to: new/deep/m\n" +
		"*** Delete File: d/e/x\n*** Add File: d\n+file\n")
	busyAfter = files{"f": "600:b\n", "new/deep/m": "m\n", "d": "file\n"}
)

// Each change in turn fails before it happens, fails after it has, or is met by a cancellation.
func TestFailureAtEveryStep(t *testing.T) {
	for _, cause := range []error{syscall.ENOSPC, context.Canceled} {
		for step := 0; ; step++ {
			f := newFolder(t, busyBefore)
			was, _ := os.Stat(f.at("f"))
			ctx, cancel := context.WithCancel(t.Context())
			calls := 0
			f.hook = func(bool) error {
				if calls++; calls != step+1 {
					return nil
				}
				if errors.Is(cause, context.Canceled) {
					cancel()
					return nil
				}
				return cause
			}
			_, err := f.apply(ctx, busyPatch)
			cancel()
			if err == nil {
				sameFiles(t, f.list(t, true), busyAfter, "the patch")
				if step < 20 {
					t.Fatalf("%v at step %d went unnoticed", cause, step)
				}
				break
			}
			if now, _ := os.Stat(f.at("f")); !errors.Is(err, cause) || errors.Is(err, ErrRollback) || !os.SameFile(was, now) {
				t.Fatalf("step %d: %v", step, err)
			}
			sameFiles(t, f.list(t, true), busyBefore, err.Error())
		}
	}
}

func TestFailedRollbackLosesNothing(t *testing.T) {
	f := newFolder(t, files{"f": "a\n"})
	calls := 0
	f.hook = func(bool) error {
		if calls++; calls > 4 { // from the moment that f is set aside
			return syscall.EIO
		}
		return nil
	}
	_, err := f.apply(t.Context(), update("-a\n+b\n"))
	left := f.list(t, true)
	for name, content := range left {
		if !errors.Is(err, ErrRollback) || content != "a\n" || !strings.Contains(err.Error(), strings.TrimSuffix(name, "2")) {
			t.Errorf("got %v, and %q", err, left)
		}
	}
	if len(left) != 1 {
		t.Errorf("left %q", left)
	}
}

func TestChangeBetweenPlanAndCommit(t *testing.T) {
	for _, name := range []string{"f", "n"} {
		f := newFolder(t, files{"f": "a\n"})
		plan, err := f.workspace().Plan(t.Context(), v4a("*** Update File: f\n-a\n+b\n*** Add File: n\n+n\n"))
		must(t, err)
		f.put(t, files{name: "theirs\n"})
		theirs := f.list(t, true)
		if err := plan.Commit(t.Context()); !errors.Is(err, ErrChanged) {
			t.Errorf("got %v", err)
		}
		sameFiles(t, f.list(t, true), theirs, "the refusal")
	}
}

func TestUndoRefusesLaterChanges(t *testing.T) {
	for _, later := range []files{{"f": "600:c\n"}, {"f": "b\n"}, {"gone": "back\n"}, {"d": "other\n"}} {
		f := newFolder(t, busyBefore)
		plan, err := f.apply(t.Context(), busyPatch)
		must(t, err)
		f.put(t, later)
		theirs := f.list(t, true)
		if err := f.workspace().Undo(t.Context(), plan.Record()); !errors.Is(err, ErrChanged) {
			t.Errorf("%q: got %v", later, err)
		}
		sameFiles(t, f.list(t, true), theirs, "the refusal")
	}

	f := newFolder(t, nil)
	plan, err := f.apply(t.Context(), v4a("*** Add File: a/b/n\n+n\n"))
	must(t, err)
	f.put(t, files{"a/theirs": "t"})
	must(t, f.workspace().Undo(t.Context(), plan.Record()))
	sameFiles(t, f.list(t, true), files{"a/theirs": "t"}, "the undo")
}

func TestRecordFormat(t *testing.T) {
	const format1 = `{"format":1,"files":[{"path":"Zg==",` +
		`"before":{"mode":493,"data":"YQo=","sha256":"h0KPxSKAPTEGXnvOPPA/5HUJZjHl4Hu9eg/eYMTPJcc="},` +
		`"after":{"mode":420,"sha256":"AmOCmYm2/ZVPcrqvL8ZLwuLwHWktTecphuqAj26ZgT8="}}]}`
	f := newFolder(t, files{"f": "b\n"})
	for change, says := range map[[2]string]string{
		{`"format":1`, `"format":2`}: "format 2", {"YQo=", "Ygo="}: "damaged", {"}]}", ""}: "damaged", {"Zg==", "Li4vZg=="}: "leaves the workspace",
	} {
		if err := f.workspace().Undo(t.Context(), []byte(strings.Replace(format1, change[0], change[1], 1))); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%v: got %v", change, err)
		}
	}
	must(t, f.workspace().Undo(t.Context(), []byte(format1)))
	sameFiles(t, f.list(t, true), files{"f": "755:a\n"}, "the undo")
}
