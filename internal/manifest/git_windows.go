package manifest

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// detach leaves ssh without a console to ask on.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}
