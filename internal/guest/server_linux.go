package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/libp2p/go-yamux/v5"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/diskmeter"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

// Sandbox is what a back end has made ready.
type Sandbox struct {
	Workload *workload.Workload
	// Env is the environment that every command starts from.
	Env []string
	// Range means that there are user ids other than root's.
	Range bool
	// System is the folder of the root's upper layers, if there is one.
	System *os.File
	// SystemBelow and WorkspaceBelow are the read-only layers of a snapshot, if any.
	SystemBelow, WorkspaceBelow *os.File
	// Inner, if set, runs the commands in the workload's place.
	Inner *Inner

	// The rest is for a container.

	// Account, if set, is the only user.
	Account *Account
	// Counters tells how many processes were killed for want of memory, and how many forks refused.
	Counters func() (oomKills, forkRefusals uint64)
	// Disk, if set, keeps a limit that no file system does.
	Disk *diskmeter.Meter
	// Gate carries what leaves the sandbox to the host.
	Gate func(*yamux.Session)
}

func (s Sandbox) inContainer() bool { return s.Gate != nil }

type server struct {
	Sandbox
	null  int
	turns turns

	mu       sync.Mutex
	commands map[uint32]*command
}

// Serve answers requests until the host hangs up.
func Serve(conn net.Conn, box Sandbox) error {
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", os.DevNull, err)
	}
	s := &server{Sandbox: box, null: null, commands: map[uint32]*command{}}
	if box.inContainer() {
		s.turns = make(turns, maxTurns)
	}
	session, err := channel.Guest(conn)
	if err != nil {
		return err
	}
	if box.inContainer() {
		go box.Gate(session)
	}
	go func() {
		for {
			conn, err := session.AcceptStream()
			if err != nil {
				return
			}
			go s.handle(channel.NewStream(conn))
		}
	}()
	select {
	case <-session.CloseChan():
		return nil
	case <-box.Workload.Ended():
		return errors.New("the workload's first process was killed")
	}
}

// errAnswered is returned by a handler that has ended the conversation itself.
var errAnswered = errors.New("answered")

func (s *server) handle(stream *channel.Stream) {
	defer stream.Finish()
	op, size, err := stream.Next()
	if err != nil {
		return
	}
	if reply, err := s.dispatch(op, request{stream, size}); !errors.Is(err, errAnswered) {
		_ = stream.Answer(reply, err) // if that fails, nobody is waiting
	}
}

// request is a stream whose first frame has size bytes left to read.
type request struct {
	stream *channel.Stream
	size   int
}

func serve[T any](r request, handler func(*channel.Stream, T) (any, error)) (any, error) {
	var body T
	if err := r.stream.Decode(r.size, &body); err != nil {
		return nil, err
	}
	return handler(r.stream, body)
}

func (s *server) dispatch(op channel.Op, r request) (reply any, err error) {
	if s.Inner != nil && concernsProcesses(op) {
		return s.Inner.relay(op, r)
	}
	switch op {
	case channel.OpExec:
		return serve(r, s.exec)
	case channel.OpSignal:
		return serve(r, s.signal)
	case channel.OpResize:
		return serve(r, s.resize)
	case channel.OpKill:
		return serve(r, func(_ *channel.Stream, c channel.Control) (any, error) { return nil, s.Workload.Kill(c.ID) })
	case channel.OpPause:
		return serve(r, func(_ *channel.Stream, pause bool) (any, error) { return nil, s.Workload.Pause(pause) })
	case channel.OpKillAll:
		return serve(r, func(*channel.Stream, any) (any, error) { return nil, s.Workload.KillAll() })
	case channel.OpDial:
		return serve(r, dial)
	case channel.OpRead:
		return s.serveFile(r, readFile)
	case channel.OpWrite:
		return s.serveFile(r, s.writeFile)
	case channel.OpStat:
		return s.serveFile(r, statFile)
	case channel.OpList:
		return s.serveFile(r, listFolder)
	case channel.OpMakeDir:
		return s.serveFile(r, makeFolder)
	case channel.OpMove:
		return s.serveFile(r, move)
	case channel.OpRemove:
		return s.serveFile(r, remove)
	case channel.OpWatch:
		return serve(r, watch)
	case channel.OpPack:
		return s.serveFile(r, pack)
	case channel.OpUnpack:
		return s.serveFile(r, s.unpack)
	}
	return s.dispatchSnapshot(op, r)
}
