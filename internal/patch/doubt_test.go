//go:build unix

package patch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// Each of these could be applied somewhere, or in part.
func TestDoubtIsAnError(t *testing.T) {
	const (
		fence    = "```"
		deletion = "diff --git a/f b/f\ndeleted file mode 100644\n"
		change   = "@@ -1 +1 @@\n-a\n+b\n"
	)
	markdown := files{"f": "a\n" + fence + "\nb\n"}
	fenced := func(hunks string) string { return fence + "diff\n" + unified(hunks) + fence + "\n" }
	for _, c := range []struct {
		name   string
		before files
		patch  string
		want   error
		says   string
	}{
		{"numbers out of order", files{"f": "a\nx\nb\nc\nd\nx\n"}, unified("@@ -4 +4 @@\n-c\n+C\n@@ -2 +2 @@\n-x\n+X\n"), ErrMismatch, "at line 2: put hunks in the file's order"},
		{"drifted numbers out of order", files{"f": "0\nx\nc\nx\n"}, unified("@@ -2 +2 @@\n-c\n+C\n@@ -1 +1 @@\n-x\n+X\n"), ErrMismatch, "at line 2: put"},
		{"a hunk twice", files{"f": "a\na\n"}, unified(change + change), ErrMismatch, "at line 1: put"},
		{"anchors out of order", files{"f": "a:\nx\nb:\ny\nc:\nx\n"}, update("@@ b:\n-y\n@@ a:\n-x\n"), ErrMismatch, "at line 2: put"},
		{"before context as an anchor", files{"f": "x\nf\n"}, update(" f\n@@\n-x\n"), ErrMismatch, "file's order"},
		{"number against white space", files{"f": "a \na\n"}, unified(change), ErrAmbiguous, "lines 1, 2"},
		{"shared context or a later twin", files{"f": "a\nb\nc\nb\nc\n"}, update("-a\n b\n@@\n b\n-c\n"), ErrAmbiguous, "lines 2, 4"},
		{"the same under an anchor", files{"f": "f:\na\nb\nc\ng:\nb\nc\n"}, update("@@ f:\n-a\n b\n@@ f:\n b\n-c\n"), ErrAmbiguous, "lines 3, 6"},
		{"spacing that hides a twin", files{"f": "a\n\nc\n\nc\n"}, update("-a\n\n@@\n \n-c\n"), ErrAmbiguous, "lines 2, 4"},

		{"bare fence", markdown, unified("@@ -1,3 +1,3 @@\n-a\n+A\n" + fence + "\n-b\n+B\n"), ErrSyntax, "line 6"},
		{"bare fence, no counts", markdown, unified("@@\n-a\n+A\n" + fence + "\n- b\n"), ErrSyntax, "line 6"},
		{"bare fence, low counts", markdown, unified(change + fence + "\n-b\n+B\n"), ErrSyntax, "line 6"},
		{"bare fence in a fence", markdown, fenced("@@\n-a\n+A\n" + fence + "\n- b\n"), ErrSyntax, "line 7"},
		{"bare fence before context", markdown, unified("@@\n+A\n" + fence + "\n b\n"), ErrSyntax, "line 5"},
		{"bare last line", markdown, unified("@@ -1,2 +1,2 @@\n-a\n+A\nb\n"), ErrSyntax, "line 6"},
		{"changes after a signature", markdown, unified(change + "-- \nb\n+B\n"), ErrSyntax, "in no hunk"},
		{"hunk before the first file", markdown, "--- a/g\n+++ b/g\n\n" + change + unified(change), ErrSyntax, "line 4"},

		{"deleting what was empty", markdown, deletion + "index e69de29..0000000\n", ErrMismatch, "does not show"},
		{"deleting without an index", markdown, deletion, ErrMismatch, "does not show"},
		{"deleting without a hunk", markdown, "diff --git a/f b/f\n--- a/f\n+++ /dev/null\n", ErrMismatch, "does not show"},
		{"deleting another binary", markdown, deletion + "index 1234567..0000000\nBinary files a/f and /dev/null differ\n", ErrMismatch, "does not show"},
		{"deleting another binary, by SHA-256", markdown, deletion + "index " + strings.Repeat("1", 64) + "..0\nGIT binary patch\nliteral 0\nHcmV?d00001\n\n", ErrMismatch, "another version"},

		{"old name or stripped", files{"c": "a\n", "v1/c": "a\n"}, "--- v1/c\n+++ v2/c\n" + change, ErrAmbiguous, "c or v1/c"},
		{"new name or stripped", files{"c": "a\n", "v2/c": "a\n"}, "--- v1/c\n+++ v2/c\n" + change, ErrAmbiguous, "c or v2/c"},
		{"git without prefixes", files{"c": "a\n", "v1/c": "a\n"}, "diff --git v1/c v2/c\n--- v1/c\n+++ v2/c\n" + change, ErrAmbiguous, "c or v1/c"},
		{"a/ without git", files{"f": "a\n", "a/f": "a\n"}, unified(change), ErrAmbiguous, "f or a/f"},
		{"deleting a/ without git", files{"f": "a\n", "a/f": "a\n"}, "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", ErrAmbiguous, "f or a/f"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFolder(t, c.before)
			if _, err := f.apply(t.Context(), c.patch); !errors.Is(err, c.want) || !strings.Contains(fmt.Sprint(err), c.says) {
				t.Errorf("got %v, want %v, saying %s", err, c.want, c.says)
			}
			sameFiles(t, f.list(t, true), c.before, c.patch)
		})
	}

	roundTrip(t, files{"v1/c": "a\n"}, "--- v1/c\n+++ v2/c\n"+change, files{"v1/c": "b\n"})
	roundTrip(t, files{"f": "a\n", "a/f": "a\n"}, "diff --git a/f b/f\n"+unified(change), files{"f": "b\n", "a/f": "a\n"})
	roundTrip(t, files{"f": ""}, deletion+"index e69de29..0000000\n", files{})
	for _, id := range []string{"7898192", fmt.Sprintf("%x", sha256.Sum256([]byte("blob 2\x00a\n")))} {
		roundTrip(t, files{"f": "a\n"}, deletion+"index "+id+"..0000000\n", files{})
	}
}

// Sixty hunks each look ahead to one with a long line, or a long anchor.
func TestSearchIsCharged(t *testing.T) {
	long := strings.Repeat("é", 1<<16)
	search := func(steps *budget, last string) error {
		sections, err := parse(update(strings.Repeat("@@\n-x\n", 60) + last))
		must(t, err)
		_, err = edit(&sections[0], strings.Repeat("x\n", 60), false, steps)
		return err
	}
	once := len(tolerances) * len(long) / 16
	for _, last := range []string{"@@\n-" + long + "\n", "@@ " + long + "\n+n\n"} {
		steps := &budget{ctx: t.Context()}
		if err := search(steps, last); !errors.Is(err, ErrMismatch) || steps.spent < once {
			t.Errorf("got %v after %d steps", err, steps.spent)
		}
		if err := search(&budget{ctx: t.Context(), spent: maxSteps - once/2}, last); !errors.Is(err, ErrLimit) {
			t.Errorf("got %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := search(&budget{ctx: ctx, check: once / 2}, last); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}

	steps, p := &budget{ctx: t.Context()}, &passage{lines: []string{long}}
	steps.keysOf(p, loosest)
	first := steps.spent
	if steps.keysOf(p, loosest); first < len(long)/16 || steps.spent != first {
		t.Errorf("a line cost %d steps, and then %d", first, steps.spent-first)
	}
}
