//go:build unix

package worker

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/spin"
)

// pipes talks to the host with plain system calls: a worker has one thing to
// wait for, and Go's poller would only add a wake-up.
type pipes struct {
	in, out int
	spin    bool
}

func openPipes(in, out int) *pipes { return &pipes{in: in, out: out} }

func (p *pipes) prepare() error { return unix.SetNonblock(p.in, true) }

func (p *pipes) Read(b []byte) (int, error) {
	for {
		n, err := spin.Read(p.in, b, p.spin)
		switch {
		case errors.Is(err, unix.EAGAIN):
			if _, err := unix.Poll([]unix.PollFd{{Fd: int32(p.in), Events: unix.POLLIN}}, -1); err != nil && !errors.Is(err, unix.EINTR) {
				return 0, err
			}
		case err == nil && n == 0:
			return 0, io.EOF
		default:
			return n, err
		}
	}
}

func (p *pipes) Write(b []byte) (done int, err error) {
	for done < len(b) {
		n, err := unix.Write(p.out, b[done:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return done, err
		}
		done += max(n, 0)
	}
	return done, nil
}
