package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

func TestExecOnGVisor(t *testing.T) {
	s := newSandboxShell(t)
	args := []string{"exec", "-q", "--gvisor", "sh", "-c", "cat; grep -c '^none / 9p ' /proc/mounts; exit 7"}
	s.env = append(s.env, "PATH="+t.TempDir())
	if got := s.run("", args...); got.status != 125 || got.stdout != "" || !strings.Contains(got.stderr, "runsc") {
		t.Errorf("without runsc: %#v", got)
	}
	s.env = append(s.env, "PATH="+filepath.Dir(localtest.Runsc(t))+":/usr/sbin:/usr/bin")
	if got := s.run("input ", args...); got != (ending{"input 1\n", "", 7}) {
		t.Errorf("with runsc: %#v", got)
	}
}
