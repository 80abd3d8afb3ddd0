package mcpclient

import "syscall"

// dieWithParent covers the server itself. Its descendants see their input end.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
