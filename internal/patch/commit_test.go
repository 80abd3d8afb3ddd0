//go:build unix

package patch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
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

// at returns a hook that calls f at one moment: before or after the nth half of a change.
func at(n int, f func() error) (hook func(bool) error, reached *bool) {
	reached = new(bool)
	return func(bool) error {
		if n--; n != -1 {
			return nil
		}
		*reached = true
		return f()
	}, reached
}

// settled checks that the files are wholly before or after the busy patch, and that the log agrees.
func settled(t *testing.T, f *folder) (applied bool) {
	t.Helper()
	f.setHook(nil)
	entries, err := f.workspace().Entries(t.Context())
	must(t, err)
	want := busyBefore
	if applied = len(entries) == 1 && !entries[0].Undone; applied {
		want = busyAfter
	}
	sameFiles(t, f.list(t, !applied && len(entries) == 0), want, fmt.Sprint(entries))
	for name := range f.log.list(t, true) {
		if len(entries) == 0 || !strings.HasPrefix(name, "1.") {
			t.Fatalf("%s is left in the log", name)
		}
	}
	return applied
}

// Each change in turn fails before it happens, fails after it has, or is met by a cancellation.
func TestFailureAtEveryStep(t *testing.T) {
	for _, cause := range []error{syscall.ENOSPC, context.Canceled} {
		failures := 0
		for step := 0; ; step++ {
			f := newFolder(t, busyBefore)
			was, _ := os.Stat(f.at("f"))
			ctx, cancel := context.WithCancel(t.Context())
			hook, reached := at(step, func() error {
				if errors.Is(cause, context.Canceled) {
					cancel()
					return nil
				}
				return cause
			})
			f.setHook(hook)
			_, err := f.apply(ctx, busyPatch)
			cancel()
			if err != nil {
				failures++
				if now, _ := os.Stat(f.at("f")); !errors.Is(err, cause) || errors.Is(err, ErrRollback) || !os.SameFile(was, now) {
					t.Fatalf("step %d: %v", step, err)
				}
				sameFiles(t, f.list(t, true), busyBefore, err.Error())
			}
			if settled(t, f) != (err == nil) {
				t.Fatalf("step %d: the log disagrees with %v", step, err)
			}
			if !*reached {
				break
			}
		}
		if failures < 30 {
			t.Errorf("%v failed the patch at only %d steps", cause, failures)
		}
	}
}

// crash returns a hook under which nothing happens after a moment, as if the host had been killed.
func crash(step int) (func(bool) error, *bool) {
	hook, dead := at(step, func() error { return nil })
	return func(done bool) error {
		if _ = hook(done); *dead {
			return syscall.EIO
		}
		return nil
	}, dead
}

// The host dies at each step of a patch or its undo, and again early in the recovery.
func TestCrashAtEveryStep(t *testing.T) {
	for _, undo := range []bool{false, true} {
		outcomes := map[bool]int{}
		for step := 0; ; step++ {
			f := newFolder(t, busyBefore)
			hook, dead := crash(step)
			if undo {
				_, err := f.apply(t.Context(), busyPatch)
				must(t, err)
				f.setHook(hook)
				_ = f.undo(t.Context(), 1)
			} else {
				f.setHook(hook)
				_, _ = f.apply(t.Context(), busyPatch)
			}
			for again := range 6 {
				hook, _ := crash(2 * again)
				f.setHook(hook)
				_ = f.workspace().Recover(t.Context())
			}
			if outcomes[settled(t, f)]++; !*dead {
				break
			}
		}
		if outcomes[true] < 2 || outcomes[false] < 2 {
			t.Errorf("the outcomes were %v", outcomes)
		}
	}
}

func TestRecoveryKeepsLaterWork(t *testing.T) {
	f := newFolder(t, files{"f": "a\n"})
	hook, _ := crash(11) // f has just been replaced
	f.setHook(hook)
	if _, err := f.apply(t.Context(), update("-a\n+b\n")); !errors.Is(err, ErrRollback) || f.list(t, true)["f"] != "b\n" {
		t.Fatalf("got %v", err)
	}
	f.setHook(nil)
	f.put(t, files{"f": "theirs\n"})
	must(t, f.workspace().Recover(t.Context()))
	left := f.list(t, true)
	maps.DeleteFunc(left, func(name, content string) bool { return strings.HasSuffix(name, ".old") && content == "a\n" })
	if len(f.list(t, true)) != 2 {
		t.Error("the old content is gone")
	}
	sameFiles(t, left, files{"f": "theirs\n"}, "the recovery")
}

func TestChangeBetweenPlanAndCommit(t *testing.T) {
	for _, name := range []string{"f", "n"} {
		f := newFolder(t, files{"f": "a\n"})
		f.log.hook, _ = at(0, func() error { return os.WriteFile(f.at(name), []byte("theirs\n"), 0o644) })
		if _, err := f.apply(t.Context(), v4a("*** Update File: f\n-a\n+b\n*** Add File: n\n+n\n")); !errors.Is(err, ErrChanged) {
			t.Errorf("got %v", err)
		}
		want := files{"f": "a\n"}
		want[name] = "theirs\n"
		sameFiles(t, f.list(t, true), want, "the refusal")
	}
}

func TestUndoRefusesLaterChanges(t *testing.T) {
	for _, later := range []files{{"f": "600:c\n"}, {"f": "b\n"}, {"gone": "back\n"}, {"d": "other\n"}} {
		f := newFolder(t, busyBefore)
		_, err := f.apply(t.Context(), busyPatch)
		must(t, err)
		f.put(t, later)
		theirs := f.list(t, true)
		if err := f.undo(t.Context(), 1); !errors.Is(err, ErrChanged) {
			t.Errorf("%q: got %v", later, err)
		}
		sameFiles(t, f.list(t, true), theirs, "the refusal")
	}

	f := newFolder(t, nil)
	_, err := f.apply(t.Context(), v4a("*** Add File: a/b/n\n+n\n"))
	must(t, err)
	f.put(t, files{"a/theirs": "t"})
	must(t, f.undo(t.Context(), 0))
	sameFiles(t, f.list(t, true), files{"a/theirs": "t"}, "the undo")
}

func TestLog(t *testing.T) {
	f := newFolder(t, nil)
	var last *Entry
	for i := range maxEntries + 5 {
		var err error
		last, err = f.apply(t.Context(), v4a(fmt.Sprintf("*** Add File: \"\xff%d\n+n\n", i)))
		must(t, err)
	}
	must(t, f.undo(t.Context(), 50))
	entries, err := f.workspace().Entries(t.Context())
	must(t, err)
	if len(entries) != maxEntries || len(f.log.list(t, true)) != 2*maxEntries-1 || !entries[44].Undone || !reflect.DeepEqual(&entries[99], last) {
		t.Errorf("got %v", entries)
	}
	for id, says := range map[int]string{50: "already", 5: "not in the log"} {
		if err := f.undo(t.Context(), id); !errors.Is(err, ErrNotLogged) || !strings.Contains(err.Error(), says) {
			t.Errorf("%d: got %v", id, err)
		}
	}

	must(t, os.Truncate(f.log.at("104.undo"), maxLogBytes))
	_, err = f.apply(t.Context(), v4a("*** Add File: n\n"))
	must(t, err)
	if left := f.log.list(t, true); len(left) != 4 {
		t.Errorf("%d files are left in a log that was too large", len(left))
	}
}

// A log of format 1, which must always be read: f was "a\n" with mode 755, and is "b\n".
var format1 = files{
	"1.json": `{"format":1,"time":"2026-01-02T03:04:05Z","changes":[{"op":"update","path":"f","added":1,"removed":1}]}`,
	"1.undo": `{"format":1,"files":[{"path":"Zg==",` +
		`"before":{"mode":493,"data":"YQo=","sha256":"h0KPxSKAPTEGXnvOPPA/5HUJZjHl4Hu9eg/eYMTPJcc="},` +
		`"after":{"mode":420,"sha256":"AmOCmYm2/ZVPcrqvL8ZLwuLwHWktTecphuqAj26ZgT8="}}]}`,
}

func TestStoredLog(t *testing.T) {
	f := newFolder(t, files{"f": "b\n"})
	for change, says := range map[[2]string]string{
		{`"format":1`, `"format":2`}: "format 2", {"YQo=", "Ygo="}: "damaged", {"}]}", ""}: "damaged", {"update", "\\u001b"}: "damaged",
		{"Zg==", "Li4vZg=="}: "leaves the workspace",
	} {
		for name, content := range format1 {
			f.log.put(t, files{name: strings.Replace(content, change[0], change[1], 1)})
		}
		if err := f.undo(t.Context(), 1); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%v: got %v", change, err)
		}
	}
	f.log.put(t, format1)
	must(t, f.undo(t.Context(), 1))
	sameFiles(t, f.list(t, true), files{"f": "755:a\n"}, "the undo")
}

func TestForgedJournal(t *testing.T) {
	f := newFolder(t, files{"up": "link:..", "x.old": "planted"})
	outside := &folder{dir: filepath.Dir(f.dir)}
	outside.put(t, files{"s": "secret", "s.old": "secret", "s.new": "secret"})
	want := outside.list(t, true)
	for _, name := range []string{pendingJournal, doneJournal} {
		for _, out := range []string{"../", "up/"} {
			j := &journal{Removed: [][]byte{[]byte(out + "made")}, Swaps: []swap{
				{Path: []byte(out + "s"), Spare: []byte("none"), SHA256: digest([]byte("secret"))},
				{Path: []byte("stolen"), Spare: []byte(out + "s"), Existed: true},
				{Path: []byte(out + "planted"), Spare: []byte("x")},
			}}
			j.Format = logFormat
			data, _ := json.Marshal(j)
			f.log.put(t, files{name: string(data)})
			must(t, f.workspace().Recover(t.Context()))
			sameFiles(t, outside.list(t, true), want, string(data))
		}
	}
	f.log.put(t, files{pendingJournal: `{"format":1,"swa`})
	must(t, f.workspace().Recover(t.Context()))
	sameFiles(t, f.log.list(t, true), files{}, "a torn journal")
}
