package mcpclient

import (
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/windows"
)

// group is a process with its descendants, such as npx and the node it starts.
type group struct {
	leader *os.Process
	job    windows.Handle
	once   sync.Once
}

func (g *group) start(cmd *exec.Cmd) (err error) {
	if g.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		_ = windows.CloseHandle(g.job)
		return err
	}
	g.leader = cmd.Process
	// Where the job is refused, kill still ends the leader.
	_ = g.leader.WithHandle(func(handle uintptr) {
		_ = windows.AssignProcessToJobObject(g.job, windows.Handle(handle))
	})
	return nil
}

// terminate has no gentler means than kill.
func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	g.once.Do(func() {
		_ = windows.TerminateJobObject(g.job, 1)
		_ = windows.CloseHandle(g.job)
		_ = g.leader.Kill()
	})
}
