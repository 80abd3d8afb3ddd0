//go:build !linux

package pool

import (
	"os"
	"syscall"
)

// dieWithParent has nothing to ask of the kernel: the worker watches its parent.
func dieWithParent(*syscall.SysProcAttr) {}

func hasUnread(*os.File) bool { return false }
