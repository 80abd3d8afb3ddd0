package guest

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

// command is one that is running.
type command struct {
	child    *workload.Child
	terminal *os.File // the master, or nil
}

func (s *server) exec(stream *channel.Stream, e channel.Exec) (any, error) {
	var ends *streams
	s.turns.take()
	p, err := s.describe(e)
	if err == nil {
		ends, err = s.openStreams(e, &p)
	}
	s.turns.leave()
	if err != nil {
		return nil, err
	}
	oomKills, forkRefusals := s.count()
	overDisk := s.Disk.Begin()
	child, err := s.Workload.Start(p)
	ends.closeChild()
	if err != nil {
		overDisk()
		ends.closeOurs()
		return nil, err
	}
	s.mu.Lock()
	s.commands[e.ID] = &command{child, ends.terminal}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.commands, e.ID)
		s.mu.Unlock()
	}()
	_ = stream.Answer(nil, nil) // if the host has gone, the command still has to be seen out

	if ends.input != nil {
		go feed(ends.input, stream, ends.terminal != nil)
	}
	outputs := make([]*output, len(ends.outputs))
	for i, f := range ends.outputs {
		outputs[i] = startOutput(f, stream, channel.Data+channel.Kind(i))
	}
	status := <-child.Exit
	for _, o := range outputs {
		o.finish()
	}
	for _, o := range outputs {
		<-o.sent
	}
	if ends.input != nil && ends.terminal == nil {
		ends.input.Close()
	}
	stopped := overDisk()
	if stopped && status == 0 { // it ended before it could be killed, and no caller must see a success
		status = syscall.WaitStatus(syscall.SIGKILL)
	}
	exit := s.exitOf(status)
	exit.DiskFull = exit.DiskFull || stopped
	if exit.Code != 0 {
		kills, refusals := s.count()
		exit.OutOfMemory, exit.Crowded = kills > oomKills, exit.Crowded || refusals > forkRefusals
	}
	return exit, nil
}

func (s *server) count() (oomKills, forkRefusals uint64) {
	if s.Counters == nil {
		return 0, 0
	}
	return s.Counters()
}

// feed passes on the command's input. A terminal cannot be closed one way, so it
// gets the key that ends input: twice if the first only ends a line.
func feed(to *os.File, stream *channel.Stream, terminal bool) {
	c := channel.NewChunk()
	defer c.Free()
	from, last := stream.Reader(), byte('\n')
	var err, refused error
	for err == nil {
		var n int
		if n, err = from.Read(c.Bytes()); n > 0 && refused == nil {
			_, refused = to.Write(c.Bytes()[:n]) // what a command does not want is dropped
			last = c.Bytes()[n-1]
		}
	}
	switch {
	case !terminal:
		to.Close()
	case !errors.Is(err, io.EOF):
	case last == '\n' || last == '\r':
		_, _ = to.WriteString("\x04")
	default:
		_, _ = to.WriteString("\x04\x04")
	}
}

func (s *server) exitOf(status syscall.WaitStatus) channel.Exit {
	exit := channel.Exit{Code: status.ExitStatus()}
	if status.Signaled() {
		exit.Signal = int(status.Signal())
		exit.Code = 128 + exit.Signal
	}
	if exit.Code != 0 {
		exit.DiskFull, exit.Crowded = diskFull(), s.Workload.Crowded()
	}
	return exit
}

func diskFull() bool {
	var fs unix.Statfs_t
	if unix.Statfs("/tmp", &fs) != nil {
		return false
	}
	// A file system refuses writes while it still has a few blocks.
	free, size := int64(fs.Bavail)*int64(fs.Bsize), int64(fs.Blocks)*int64(fs.Bsize) //nolint:unconvert // Bsize is narrower on some systems
	return free < min(size/32, 2<<20) || fs.Files > 0 && fs.Ffree == 0
}

func (s *server) running(id uint32) *command {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commands[id]
}

func (s *server) signal(_ *channel.Stream, c channel.Control) (any, error) {
	if cmd := s.running(c.ID); cmd != nil {
		return nil, cmd.child.Signal(syscall.Signal(c.Signal))
	}
	return nil, nil
}

func (s *server) resize(_ *channel.Stream, c channel.Control) (any, error) {
	cmd := s.running(c.ID)
	if cmd == nil {
		return nil, nil
	}
	if cmd.terminal == nil {
		return nil, errors.New("the command has no terminal")
	}
	raw, err := cmd.terminal.SyscallConn()
	if err == nil {
		// This fails only if the terminal has closed, when there is nothing to resize.
		_ = raw.Control(func(fd uintptr) { err = setSize(int(fd), c.Cols, c.Rows) })
	}
	return nil, err
}
