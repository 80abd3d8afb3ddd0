//go:build unix

package rig

import (
	"os/exec"
	"syscall"
)

// detach spares a command the signals that go to this process's group.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
