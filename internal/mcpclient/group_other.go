//go:build unix && !linux

package mcpclient

import "syscall"

// dieWithParent has nothing to ask of the kernel: the server sees its input end.
func dieWithParent(*syscall.SysProcAttr) {}
