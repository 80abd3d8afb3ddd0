//go:build unix

package mcpclient

import (
	"os/exec"
	"syscall"
)

// group is a process with its descendants, such as npx and the node it starts.
// Signals fail only where there is nobody left that we could end.
type group struct{ id int }

// start uses a session, which also keeps the terminal and its signals from the server.
func (g *group) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return err
	}
	g.id = cmd.Process.Pid
	return nil
}

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }
func (g *group) kill()      { _ = syscall.Kill(-g.id, syscall.SIGKILL) }
