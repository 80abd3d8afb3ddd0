package guest

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

// streams are both ends of a command's standard streams.
type streams struct {
	child           []int
	input, terminal *os.File
	outputs         []*os.File
}

func (s *streams) closeChild() {
	for _, fd := range s.child {
		_ = unix.Close(fd)
	}
}

func (s *streams) closeOurs() {
	for _, f := range append(s.outputs, s.input) {
		f.Close()
	}
}

// openStreams fills in p.Files.
func (s *server) openStreams(e channel.Exec, p *workload.Process) (ends *streams, err error) {
	ends = new(streams)
	if e.Cols != 0 {
		err = ends.openTerminal(e, p)
	} else {
		p.Files[0] = uintptr(s.null)
		err = ends.openPipes(e.Input, p)
	}
	for _, fd := range ends.child {
		if p.User != nil && err == nil { // or the user could not open /dev/stdout
			err = os.NewSyscallError("fchown", unix.Fchown(fd, int(p.User.Uid), int(p.User.Gid)))
		}
	}
	if err != nil {
		ends.closeChild()
		ends.closeOurs()
	}
	return ends, err
}

func (s *streams) openPipes(input bool, p *workload.Process) error {
	for i := range p.Files {
		if i == 0 && !input {
			continue
		}
		var fds [2]int
		if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
			return os.NewSyscallError("pipe", err)
		}
		ours, theirs := fds[0], fds[1]
		if i == 0 {
			ours, theirs = theirs, ours
		}
		s.child, p.Files[i] = append(s.child, theirs), uintptr(theirs)
		_, err := unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
		if f := os.NewFile(uintptr(ours), "pipe"); i == 0 {
			s.input = f
		} else {
			s.outputs = append(s.outputs, f)
		}
		if err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return nil
}

func (s *streams) openTerminal(e channel.Exec, p *workload.Process) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("the sandbox has all the terminals open that it may have")
	} else if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	s.terminal = os.NewFile(uintptr(master), "terminal")
	s.input, s.outputs = s.terminal, []*os.File{s.terminal}
	if err := errors.Join(unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0), setSize(master, e.Cols, e.Rows)); err != nil {
		return fmt.Errorf("set up a terminal: %w", err)
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno == unix.ENOTTY { // gVisor
		peer, errno = openPeerByName(master, flags)
	}
	if errno != 0 {
		return fmt.Errorf("open a terminal: %w", errno)
	}
	s.child, p.Files, p.Terminal = []int{int(peer)}, [3]uintptr{peer, peer, peer}, true
	return nil
}

func openPeerByName(master, flags int) (uintptr, syscall.Errno) {
	var peer int
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err == nil {
		peer, err = unix.Open(fmt.Sprint("/dev/pts/", number), flags|unix.O_NOFOLLOW, 0)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return uintptr(peer), errno
}

func setSize(terminal int, cols, rows uint16) error {
	return unix.IoctlSetWinsize(terminal, unix.TIOCSWINSZ, &unix.Winsize{Col: cols, Row: rows})
}

const (
	// lingering is how long the output of a command's children is still awaited,
	// as that of a process substitution, which ends just after its shell.
	lingering = 50 * time.Millisecond
	// terminalBuffer is more than a terminal can hold.
	terminalBuffer = 128 << 10
)

// output carries one stream to the host.
type output struct {
	f *os.File
	// sent is closed when all that the command wrote has been passed on.
	sent chan struct{}
}

func startOutput(f *os.File, stream *channel.Stream, kind channel.Kind) *output {
	o := &output{f, make(chan struct{})}
	go func() {
		defer f.Close()
		raw, err := f.SyscallConn()
		send := func(c *channel.Chunk, n int) { _ = stream.SendChunk(kind, c, n) } // dropped if the host has gone
		for err == nil {
			err = transfer(raw, true, send)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			close(o.sent)
			return
		}
		// Children hold the stream open. All that the command itself wrote is in it by now.
		_ = f.SetReadDeadline(time.Time{})
		for left := buffered(raw); left > 0; {
			if transfer(raw, false, func(c *channel.Chunk, n int) { send(c, n); left -= n }) != nil {
				break
			}
		}
		close(o.sent)
		// They are not to die of a broken pipe, or to block on a full one.
		for transfer(raw, true, func(*channel.Chunk, int) {}) == nil {
			time.Sleep(time.Millisecond) // nor to make the guest, which has no CPU limit, work hard
		}
	}()
	return o
}

// finish says that the command has ended.
func (o *output) finish() {
	select {
	case <-o.sent:
	default:
		_ = o.f.SetReadDeadline(time.Now().Add(lingering)) // it fails only if the stream has closed
	}
}

var errEnded = errors.New("the stream has ended")

// transfer reads once. It holds no buffer while it waits.
func transfer(raw syscall.RawConn, wait bool, use func(*channel.Chunk, int)) error {
	var c *channel.Chunk
	var n int
	err := raw.Read(func(fd uintptr) bool {
		c = channel.NewChunk()
		var err error
		if n, err = unix.Read(int(fd), c.Bytes()); n <= 0 {
			c.Free()
		}
		return !wait || !errors.Is(err, unix.EAGAIN)
	})
	if err != nil {
		return err
	}
	if n <= 0 {
		return errEnded
	}
	use(c, n)
	c.Free()
	return nil
}

// buffered returns no less than what waits in a pipe or a terminal.
func buffered(raw syscall.RawConn) (size int) {
	_ = raw.Control(func(fd uintptr) {
		var err error
		if size, err = unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0); err != nil {
			size = terminalBuffer
		}
	})
	return size
}
