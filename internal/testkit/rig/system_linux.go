package rig

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/filelock"
)

// detach spares a command the signals that go to this process's group.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

func waitForLock(path string) (*os.File, error) {
	return filelock.Retry(context.Background(), nil, func() (*os.File, error) { return filelock.Try(path, filelock.Exclusive) })
}
