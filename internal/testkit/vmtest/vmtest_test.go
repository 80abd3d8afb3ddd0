package vmtest

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// The tests of package cgroup boot the machine.
func TestWordsReachTheCommandAsTheyAre(t *testing.T) {
	testkit.NeedLinux(t)
	words := []string{"A=it's", "$HOME `id`", "two\nlines", "", `\`}
	script := Machine{Commands: []Command{{Env: words[:1], Args: words[1:]}}}.script()
	out, err := exec.Command("sh", "-c", `run() { printf '|%s' "$@"; }; `+script).Output()
	if want := "|" + strings.Join(words, "|"); err != nil || !strings.HasSuffix(string(out), want) {
		t.Errorf("got %q (%v), want it to end with %q", out, err, want)
	}
}
