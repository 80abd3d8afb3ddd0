package cli_test

import (
	"regexp"
	"strings"
	"testing"
)

func TestPatch(t *testing.T) {
	s := newSandboxShell(t)
	expect := func(stdin, args string, status int, pattern string) {
		t.Helper()
		end := s.run(stdin, strings.Fields(args)...)
		if end.status != status || !regexp.MustCompile(pattern).MatchString(end.stdout+end.stderr) {
			t.Fatalf("paddock %s: got %+v, want status %d and %s", args, end, status, pattern)
		}
	}
	const (
		patch   = "*** Begin Patch\n*** Update File: f\n*** Move to: g\n-a\n+b\n*** Add File: \x1b[2J\n+n\n*** End Patch\n"
		changes = `\n  move    f -> g  \+1 -1\n  add     "\\x1b\[2J"  \+1 -0\n$`
		files   = "exec --name patched -- grep -r ^ -h"
	)
	expect(patch, "patch patched", 1, "no such sandbox")
	expect("a\n", "exec --name patched -- tee f", 0, "")
	expect(patch, "patch patched --check", 0, "^the patch would apply"+changes)
	expect(strings.Replace(patch, "-a", "-aa", 1), "patch patched", 1, `(?s)^paddock: f: .*nearest lines are:\n +1  a\n$`)
	expect("", "patch patched", 1, "Begin Patch")
	expect("", files, 0, "^a\n$")

	expect("\ufeff"+strings.ReplaceAll(patch, "\n", "\r\n"), "patch patched", 0, "^applied patch 1"+changes)
	expect("", files, 0, "^(b\nn|n\nb)\n$")
	expect("", "patch patched --undo 2", 1, "patch 2 is not in the log")
	expect("", "patch patched --undo", 0, "^undid patch 1"+changes)
	expect("", files, 0, "^a\n$")
	expect("", "patch patched --log", 0, `^patch 1, [-\d :]+, undone`+changes)

	for _, args := range []string{"patch", "patch patched fix.diff", "patch patched --undo x", "patch patched --log --check"} {
		expect("", args, 2, "--help")
	}
}
