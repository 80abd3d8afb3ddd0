//go:build unix

package pool

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/spin"
)

// inherit passes two files to cmd, and returns their numbers there. A session
// of its own keeps the terminal's signals from the worker.
func inherit(cmd *exec.Cmd, in, out *os.File) (int, int) {
	cmd.ExtraFiles = []*os.File{in, out}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	dieWithParent(cmd.SysProcAttr)
	return 3, 4
}

func (p *pipeEnds) Read(b []byte) (n int, err error) {
	raw, err := p.from.SyscallConn()
	if err != nil {
		return 0, err
	}
	// The pool sets Spin while the handshake may still be reading.
	poll := false
	select {
	case <-p.started:
		poll = p.Spin
	default:
	}
	if closed := raw.Read(func(fd uintptr) bool {
		n, err = spin.Read(int(fd), b, poll)
		poll = false
		return !errors.Is(err, syscall.EAGAIN)
	}); closed != nil {
		return 0, closed
	}
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// trusted refuses a guest that another user could have put beside the
// executable, as in a shared temporary folder.
func trusted(guest, self string) bool {
	owner := func(path string) int {
		if info, err := os.Lstat(path); err == nil {
			return int(info.Sys().(*syscall.Stat_t).Uid)
		}
		return -1
	}
	uid := owner(guest)
	return uid == 0 || uid == os.Geteuid() || uid > 0 && uid == owner(self)
}
