//go:build unix

package patch

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
)

const twins = "class A:\n    def run():\n        x\nclass B:\n    def run():\n        x\n"

// Only the second x = 1 has an empty line after it.
const spacedTwins = "def a():\n    x = 1\n    return\ndef b():\n    x = 1\n\n"

// edits are patches of the one file f.
var edits = []struct{ name, before, patch, after string }{
	{"context", "a\nb\nc\n", update("@@\n a\n-b\n+B\n c\n"), "a\nB\nc\n"},
	{"no header", "a\nb\n", update("-b\n+B\n"), "a\nB\n"},
	{"anchor", twins, update("@@ class B:\n-        x\n+        y\n"), twins[:len(twins)-2] + "y\n"},
	{"first place after the anchor", twins, update("@@ class A:\n-        x\n+        y\n"), strings.Replace(twins, "x", "y", 1)},
	{"stacked anchors", twins, update("@@ class B\n@@ def run\n-        x\n+        y\n"), twins[:len(twins)-2] + "y\n"},
	{"anchor is a whole word", "def runs():\nx\ndef run():\nx\n", update("@@ def run\n-x\n+y\n"), "def runs():\nx\ndef run():\ny\n"},
	{"anchor repeated as context", "f:\nx\n", update("@@ f:\n f:\n-x\n+y\n"), "f:\ny\n"},
	{"anchor behind the cursor", "f:\na\nb\nc\n", update("@@ f:\n-a\n+A\n@@ f:\n-c\n+C\n"), "f:\nA\nb\nC\n"},
	{"missing anchor, unique context", "a\n", update("@@ nope\n-a\n+b\n"), "b\n"},
	{"context as an anchor", "x\nf\nx\nx\n", update("@@\n f\n@@\n-x\n+y\n"), "x\nf\ny\nx\n"},
	{"earlier hunk settles", "x\na\nx\n", update("@@\n-a\n+A\n@@\n-x\n+X\n"), "x\nA\nX\n"},
	{"a hunk for each place", "x\na\nx\n", update("@@\n-x\n+1\n@@\n-x\n+2\n"), "1\na\n2\n"},
	{"shared context", "a\nb\nc\n", update("@@\n-a\n+A\n b\n@@\n b\n-c\n+C\n"), "A\nb\nC\n"},
	{"end of file", "x\nx\n", update("@@\n-x\n+y\n*** End of File\n"), "x\ny\n"},
	{"append", "a\n", update("@@\n+b\n"), "a\nb\n"},
	{"insert after an anchor", "a\nb\n", update("@@ a\n+n\n"), "a\nn\nb\n"},
	{"empty file", "", update("@@\n+a\n"), "a\n"},
	{"emptied file", "a\n", update("-a\n"), ""},
	{"empty context line", "a\n\nb\n", update(" a\n\n-b\n+B\n"), "a\n\nB\n"},
	{"spacing between hunks", "a\nb\nc\n", update("\n@@\n-a\n+A\n\n@@\n-c\n+C\n\n"), "A\nb\nC\n"},
	{"spacing yields to an anchor", spacedTwins, update("@@ def a():\n-    x = 1\n+    x = 2\n\n"), strings.Replace(spacedTwins, "1", "2", 1)},
	{"spacing yields to a number", spacedTwins, update("@@ -2 +2 @@\n-    x = 1\n+    x = 2\n\n"), strings.Replace(spacedTwins, "1", "2", 1)},
	{"spacing yields to context as an anchor", spacedTwins, update(" def a():\n@@\n-    x = 1\n+    x = 2\n\n"), strings.Replace(spacedTwins, "1", "2", 1)},
	{"spacing yields to the end of the file", "x\n\nx\n", update("-x\n+y\n\n*** End of File\n"), "x\n\ny\n"},
	{"spacing yields to an exact match", "x\n x\n\n", update("-x\n+y\n\n"), "y\n x\n\n"},
	{"spacing settles", "x\nx\n\nx\n", update("-x\n+y\n\n"), "x\ny\n\nx\n"},
	{"spacing extends", "f\n\ng\n", update(" f\n\n@@\n+n\n"), "f\n\nn\ng\n"},
	{"exact shared context beats loose", "a\nb\nc\n b\nc\n", update("-a\n+A\n b\n@@\n b\n-c\n+C\n"), "A\nb\nC\n b\nc\n"},
	{"white space", "  a \n\tb\n", update(" a\n-b\n+B\n"), "  a \nB\n"},
	{"exact beats loose", " x\nx\n", update("-x\n+y\n"), " x\ny\n"},
	{"typography", "“a” – b\u00a0c\nd\n", update(" \"a\" - b c\n-d\n+‘e’\n"), "“a” – b\u00a0c\n‘e’\n"},
	{"markers as content", "*** End Patch\na\n", update(" *** End Patch\n-a\n+*** Add File: x\n"), "*** End Patch\n*** Add File: x\n"},
	{"line numbers in V4A", "x\nx\n", update("@@ -2,1 +2,1 @@\n-x\n+y\n"), "x\ny\n"},
	{"CRLF file", "a\r\nb\r\n", update(" a\n-b\n+B\n+c\n"), "a\r\nB\r\nc\r\n"},
	{"CR file", "a\rb\r", update(" a\n+n\n"), "a\rn\rb\r"},
	{"mixed ends", "a\r\nb\nc\r\nd\n", update(" a\n-b\n-c\n+B\n+C\n d\n+e\n"), "a\r\nB\nC\r\nd\ne\n"},
	{"CRLF patch", "a\n", strings.ReplaceAll(update("-a\n+b\n"), "\n", "\r\n"), "b\n"},
	{"no final newline", "a\r\nb", update(" b\n+c\n"), "a\r\nb\r\nc"},
	{"byte-order mark", bom + "a\n", bom + update("+first\n a\n"), bom + "first\na\n"},
	{"Latin-1", "\xe9\na\n", update("-a\n+b\n"), "\xe9\nb\n"},
	{"mode", "750:a\n", update("-a\n+b\n"), "750:b\n"},
	{"heredoc", "a\n", "apply_patch <<'EOF'\n" + update("-a\n+b\n") + "EOF", "b\n"},
	{"fence and padding", "a\n", "\n```\n  " + strings.Replace(update("-a\n+b\n"), "*** End", "  *** End", 1) + "```\n", "b\n"},
	{"two envelopes", "a\n", update("-a\n+b\n") + strings.TrimSpace(update("-b\n+c\n")), "c\n"},

	{"diff", "a\nb\n", unified("@@ -1,2 +1,2 @@\n a\n-b\n+B\n"), "a\nB\n"},
	{"diff: number settles", "x\nx\nx\n", unified("@@ -2 +2 @@\n-x\n+y\n"), "x\ny\nx\n"},
	{"diff: drift settles", "0\na\nx\nx\n", unified("@@ -1 +1 @@\n-a\n+A\n@@ -3 +3 @@\n-x\n+y\n"), "0\nA\nx\ny\n"},
	{"diff: shared context", "a\nb\nc\nd\ne\n-\nc\nd\ne\n", unified("@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n@@ -3,3 +3,3 @@\n c\n-d\n+D\n e\n"), "a\nB\nc\nD\ne\n-\nc\nd\ne\n"},
	{"diff: fences as context", "```\na\n", "```diff\n" + unified("@@ -1,2 +1,2 @@\n ```\n-a\n+b\n") + "```\n", "```\nb\n"},
	{"diff: two fences", "a\n", "```diff\n" + unified("@@ -1,5 +1,5 @@\n-a\n+b\n") + "```\nThen:\n```diff\n" + unified("@@\n-b\n+c\n") + "```\n", "c\n"},
	{"diff: wrong numbers", "a\nb\n\nc\n", unified("@@ -70,1 +70,1 @@\n-b\n+B\n\n-c\n+C\n"), "a\nB\n\nC\n"},
	{"diff: counts too high", "a\n", unified("@@ -1,2 +1,2 @@\n-a\n+b\n") + unified("@@ -1,9 +1,9 @@\n-b\n+c"), "c\n"},
	{"diff: no numbers", "a\n", "Try this:\n```diff\n" + unified("@@ ... @@\n-a\n+b\n") + "```\n- it renames a\n", "b\n"},
	{"diff: dashes as content", "-- a\nb\n", unified("@@ -1,2 +1,2 @@\n--- a\n+++ b\n b\n"), "++ b\nb\n"},
	{"diff: no context", "a\nb\n", unified("@@ -1,0 +2 @@\n+n\n"), "a\nn\nb\n"},
	{"diff: adds final newline", "a", unified("@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n"), "a\n"},
	{"diff: drops final newline", "a\n", unified("@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file\n"), "a"},
	{"diff: silent on final newline", "a", unified("@@ -1 +1 @@\n-a\n+b\n"), "b"},
	{"diff: LF for a CRLF file", bom + "a\r\n", unified("@@ -1 +1,2 @@\n-a\n+b\n+c\n"), bom + "b\r\nc\r\n"},
	{"diff: changes line ends", "a\r\n", unified("@@ -1 +1 @@\n-a\r\n+a\n"), "a\n"},
	{"diff: saved with CRLF", "a\n", strings.ReplaceAll(unified("@@ -1 +1 @@\n-a\n+b\n"), "\n", "\r\n"), "b\n"},
	{"diff: backup's name", "a\n", "--- f.orig\t2024-01-01\n+++ f\t2024-01-02\n@@ -1 +1 @@\n-a\n+b\n", "b\n"},
	{"diff: mode only", "640:a\n", "diff --git a/f b/f\nold mode 100644\nnew mode 100755\n", "750:a\n"},
}

func TestEdits(t *testing.T) {
	for _, c := range edits {
		t.Run(c.name, func(t *testing.T) { roundTrip(t, files{"f": c.before}, c.patch, files{"f": c.after}) })
	}
}

func TestFiles(t *testing.T) {
	before := files{"f": "755:a\n", "gone": "x\ny", "dir/real": "r\n", "alias": "link:/workspace/dir/real", "via": "link:dir"}
	patch := v4a("*** Add File: new/deep/n\n+1\n\n+2\n\n*** Add File: /workspace/empty\n*** Delete File: gone\n" +
		"*** Update File: f\n*** Move to: ./sub/../g\n@@\n-a\n+b\n*** Update File: alias\n-r\n+R\n*** Add File: via/v\n+v\n" +
		"*** Add File: gone/inside\n+i\n*** Update File: g\n*** Move to: h\n")
	roundTrip(t, before, patch, files{
		"new/deep/n": "1\n\n2\n", "empty": "", "h": "755:b\n", "dir/real": "R\n", "dir/v": "v\n", "gone/inside": "i\n",
		"alias": before["alias"], "via": before["via"],
	})
	changes, err := newFolder(t, before).workspace().Check(t.Context(), patch)
	must(t, err)
	want := []Change{{Add, "new/deep/n", "", 3, 0}, {Add, "empty", "", 0, 0}, {Delete, "gone", "", 0, 2}, {Move, "g", "f", 1, 1}, {Update, "dir/real", "", 1, 1}}
	if !reflect.DeepEqual(changes[:5], want) {
		t.Errorf("got %v", changes)
	}

	roundTrip(t, files{"f": "a\n"}, v4a("*** Delete File: f\n*** Add File: f\n+b\n"), files{"f": "b\n"})
	roundTrip(t, files{"my dir/f": "a\n"}, "cd 'my dir' && apply_patch <<EOF\n"+update("-a\n+b\n")+"EOF\n", files{"my dir/f": "b\n"})
	roundTrip(t, files{"f": "a\n"}, "--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", files{"n": "n\n"})
}

func TestRefusals(t *testing.T) {
	before := files{
		"f": "func total() int {\n\tsum := 0\n\treturn sum\n}\nx\nx\n", "twins": twins, "dir/a": "a\n", "wide": "\xff\xfea\x00\n\x00",
		"up": "link:..", "abs": "link:/workspace2/secret", "out": "link:../secret", "loop": "link:loop",
	}
	const first = "*** Add File: first\n+1\n"
	for _, c := range []struct {
		patch string
		want  error
		says  string
	}{
		{update("-x\n+y\n"), ErrAmbiguous, "f: the patch is ambiguous: the hunk at line 3 of the patch fits at lines 5, 6"},
		{update("-}\n+]\n@@\n-x\n+y\n"), ErrAmbiguous, "5, 6"},
		{update("@@ nope\n-x\n"), ErrAmbiguous, "5, 6"},
		{v4a("*** Update File: twins\n@@ def run():\n-        x\n"), ErrAmbiguous, "3, 6"},
		{unified("@@ -99 +99 @@\n-x\n+y\n"), ErrAmbiguous, "5, 6"},
		{v4a(first + "*** Update File: f\n \tsum := 1\n-\treturn sum\n"), ErrMismatch, `expects "\tsum := 1" where line 2 has "\tsum := 0". The nearest lines are:` + "\n     1  func total"},
		{update("-return summ\n"), ErrMismatch, "     3  \treturn sum"},
		{update("-}\n@@\n-\tsum := 0\n"), ErrMismatch, "in the file's order"},
		{update("@@ }\n-\tsum := 0\n"), ErrMismatch, "before its anchor"},
		{update("@@ func total\n@@ nope\n-}\n"), ErrMismatch, `anchor "nope"`},
		{update("@@ nope\n+n\n"), ErrMismatch, `anchor "nope"`},
		{unified("@@ -99,0 +100 @@\n+n\n"), ErrMismatch, "6 lines"},
		{v4a("*** Update File: wide\n+a\n"), ErrMismatch, "UTF-16"},
		{"--- a/f\n+++ /dev/null\n@@ -4 +0,0 @@\n-}\n", ErrMismatch, "more lines"},
		{v4a("*** Delete File: dir\n"), ErrMismatch, "folder"},
		{v4a("*** Add File: f/a\n+a\n"), ErrMismatch, "f is not a folder"},
		{v4a("*** Update File: fifo\n+a\n"), ErrMismatch, "regular file"},

		{v4a(first + "*** Add File: f\n+a\n"), ErrExists, "f: "},
		{v4a(first + first), ErrExists, "first"},
		{v4a("*** Add File: out\n+a\n"), ErrExists, "out"},
		{v4a(first + "*** Add File: dir\n+a\n"), ErrExists, "folder"},
		{v4a("*** Update File: f\n*** Move to: twins\n"), ErrExists, "twins"},
		{unified("@@ -0,0 +1 @@\n+a\n"), ErrExists, "f: "},
		{v4a("*** Delete File: nope\n"), ErrMissing, "nope"},

		{v4a("*** Add File: ../x\n+a\n"), ErrOutside, "../x"},
		{v4a("*** Add File: /workspace/dir/../../x\n+a\n"), ErrOutside, ""},
		{v4a("*** Add File: /workspace2/x\n+a\n"), ErrOutside, ""},
		{v4a("*** Add File: up/x\n+a\n"), ErrOutside, ""},
		{v4a("*** Update File: out\n+a\n"), ErrOutside, ""},
		{v4a("*** Update File: abs\n+a\n"), ErrOutside, "link abs"},
		{v4a("*** Update File: f\n*** Move to: ../f\n"), ErrOutside, ""},
		{"diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+..\n\\ No newline\n--- /dev/null\n+++ b/l/x\n@@ -0,0 +1 @@\n+a\n", ErrMismatch, "l is not a folder"},

		{"", ErrSyntax, "*** Begin Patch"},
		{v4a(""), ErrSyntax, "no file"},
		{"*** Begin Patch\n" + first, ErrSyntax, "cut off"},
		{update(""), ErrSyntax, "no hunk"},
		{update("-x\noops\n"), ErrSyntax, `line 4: each line of a hunk`},
		{v4a("*** Add File: n\nbare\n"), ErrSyntax, "line 3"},
		{v4a("*** Rename File: f\n"), ErrSyntax, "Rename"},
		{v4a("*** Add File:\n+a\n"), ErrSyntax, "name"},
		{"cd $HOME; apply_patch <<EOF\n" + v4a(first), ErrSyntax, "line 1"},
		{unified("@@ -3,2 +3,2 @@\n-\treturn sum\n}\n+lost\n"), ErrSyntax, `line 5: "}"`},
		{"diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n", ErrSyntax, "--binary"},
		{"diff --git a/m b/m\nindex 1..2 160000\n", ErrSyntax, "submodule"},
		{"diff --git a/dir/a b/dir/a\nindex 7898192..6178079 100644\n--- a/dir/a\n+++ b/dir/a\n@@ -1 +1 @@\n-a\n", ErrSyntax, "cut off"},
		{"diff --git a/f b/f\nindex 1234567..7654321\nGIT binary patch\nliteral 0\nHcmV?d00001\n\n", ErrMismatch, "another version"},
		{"diff --git a/n b/n\nnew file mode 100644\nGIT binary patch\nliteral 5\nHcmV?d00001\n\n", ErrSyntax, "damaged"},

		{"diff --git a/n b/n\nnew file mode 100644\nGIT binary patch\nliteral 999999999\nHcmV?d00001\n\n", ErrLimit, "32 MiB"},
		{v4a("*** Update File: loop\n+a\n"), ErrLimit, "links"},
		{strings.Repeat("x", MaxPatchBytes+1), ErrLimit, "16 MiB"},
		{v4a(strings.Repeat("*** Delete File: f\n", maxSections+1)), ErrLimit, "10000 files"},
	} {
		f := newFolder(t, before)
		must(t, os.WriteFile(f.at("../secret"), []byte("s\n"), 0o644))
		must(t, syscall.Mkfifo(f.at("fifo"), 0o644))
		_, err := f.apply(t.Context(), c.patch)
		if !errors.Is(err, c.want) || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%.300s\ngot  %v\nwant %v, saying %s", c.patch, err, c.want, c.says)
		}
		must(t, os.Remove(f.at("fifo")))
		sameFiles(t, f.list(t, true), before, c.says)
		outside, _ := os.ReadDir(f.at(".."))
		if secret, _ := os.ReadFile(f.at("../secret")); len(outside) != 2 || string(secret) != "s\n" {
			t.Errorf("%.300s\nreached outside", c.patch)
		}
	}
}

func TestLargeFiles(t *testing.T) {
	f := newFolder(t, files{"f": strings.Repeat("x\n", 200000), "big": ""})
	must(t, os.Truncate(f.at("big"), MaxFileBytes+1))
	for _, patch := range []string{update(strings.Repeat(" x\n", 100000) + "-y\n"), v4a("*** Delete File: big\n")} {
		if _, err := f.apply(t.Context(), patch); !errors.Is(err, ErrLimit) {
			t.Errorf("got %v", err)
		}
	}
}
