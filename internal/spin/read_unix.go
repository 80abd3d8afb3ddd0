//go:build unix

package spin

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

const patience = 60 * time.Microsecond

// Read reads the non-blocking descriptor fd. If poll is set, it tries for a
// moment before it returns EAGAIN.
func Read(fd int, b []byte, poll bool) (int, error) {
	var began time.Time
	for {
		n, err := unix.Read(fd, b)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case !poll || !errors.Is(err, unix.EAGAIN):
			return max(n, 0), err
		case began.IsZero():
			began = time.Now()
		case time.Since(began) > patience:
			return 0, err
		}
		yield()
	}
}
