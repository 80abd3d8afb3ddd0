package pool

import (
	"os"
	"os/exec"
	"syscall"
)

// inherit passes two files to cmd, and returns their handles there. os.Pipe
// makes inheritable handles.
func inherit(cmd *exec.Cmd, in, out *os.File) (int, int) {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		CreationFlags:              syscall.CREATE_NEW_PROCESS_GROUP,
		AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(in.Fd()), syscall.Handle(out.Fd())},
	}
	dieWithParent(cmd.SysProcAttr)
	return int(in.Fd()), int(out.Fd())
}

func (p *pipeEnds) Read(b []byte) (int, error) { return p.from.Read(b) }

func trusted(_, _ string) bool { return true }
