package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

// How long the inner guest may take to start, and to end a command. After that
// it is killed, which ends that command too.
const (
	innerStartTime = 50 * time.Second
	innerPatience  = 30 * time.Second
)

// Inner is a second guest, under a kernel of its own that is the whole of this
// guest's workload. It is trusted no more than a command. If it dies, as it does
// when memory runs out, its commands count as killed, and the next starts another.
type Inner struct {
	workload *workload.Workload
	program  InnerProgram

	mu      sync.Mutex
	session *yamux.Session
	// ended is closed when the session has, and no process of it is left.
	ended chan struct{}
}

// InnerProgram says how to start an [Inner].
type InnerProgram struct {
	// Args is a program whose standard input is a channel. It must reply to Plan,
	// and then call [Serve].
	Args []string
	Plan any
	// Reset is called before each start.
	Reset func() error
}

// StartInner returns once the program is ready.
func StartInner(w *workload.Workload, program InnerProgram) (*Inner, error) {
	in := &Inner{workload: w, program: program}
	return in, in.start()
}

func (in *Inner) start() error {
	if err := in.program.Reset(); err != nil {
		return err
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(sockets[0]), "channel"), os.NewFile(uintptr(sockets[1]), "channel")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return err
	}
	child, lastWords, err := in.run(theirs)
	if err != nil {
		return errors.Join(fmt.Errorf("start gVisor: %w", err), conn.Close())
	}
	theirs.Close()
	go func() {
		<-child.Exit
		_ = conn.Close()
	}()

	frames := channel.NewFrames(conn)
	_ = conn.SetDeadline(time.Now().Add(innerStartTime))
	if err = frames.Send(channel.Reply, in.program.Plan); err == nil {
		err = frames.Receive(nil)
	}
	_ = conn.SetDeadline(time.Time{})
	var session *yamux.Session
	if err == nil {
		session, err = channel.Host(conn)
	}
	if err != nil {
		_ = in.workload.KillAll()
		if words := bytes.TrimSpace(<-lastWords); len(words) > 0 {
			return fmt.Errorf("gVisor did not start: %s", words)
		}
		return fmt.Errorf("gVisor did not start: %w", err)
	}
	ended := make(chan struct{})
	in.session, in.ended = session, ended
	go func() {
		defer close(ended)
		<-session.CloseChan()
		_ = in.workload.KillAll()
	}()
	return nil
}

// run starts the program. The beginning of its output is sent once all of it has ended.
func (in *Inner) run(input *os.File) (*workload.Child, <-chan []byte, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer w.Close()
	output := make(chan []byte, 1)
	go func() {
		defer r.Close()
		words, _ := io.ReadAll(io.LimitReader(r, 1500))
		_, _ = io.Copy(io.Discard, r)
		output <- words
	}()
	child, err := in.workload.Start(workload.Process{Path: in.program.Args[0], Args: in.program.Args, Dir: "/", Files: [3]uintptr{input.Fd(), w.Fd(), w.Fd()}})
	return child, output, err
}

// current returns the session. If that has ended and revive is set, it starts another.
func (in *Inner) current(revive bool) (session *yamux.Session, ended <-chan struct{}, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if revive && in.session.IsClosed() {
		<-in.ended
		err = in.start()
	}
	return in.session, in.ended, err
}

func concernsProcesses(op channel.Op) bool {
	return op == channel.OpExec || op == channel.OpSignal || op == channel.OpResize || op == channel.OpKill || op == channel.OpPause
}

// relay passes a request on, and its answers back.
func (in *Inner) relay(op channel.Op, r request) (any, error) {
	var body json.RawMessage
	if err := r.stream.Decode(r.size, &body); err != nil {
		return nil, err
	}
	session, ended, err := in.current(op == channel.OpExec)
	if err != nil {
		return nil, err
	}
	if op != channel.OpExec {
		defer time.AfterFunc(innerPatience, func() { _ = session.Close() }).Stop()
	}
	answers := 0
	conn, err := session.OpenStream(context.Background())
	if err == nil {
		inner := channel.NewStream(conn)
		defer inner.Finish()
		if err = inner.Send(op, body); err == nil {
			go func() {
				_, _ = io.Copy(conn, r.stream.Conn)
				_ = conn.CloseWrite()
			}()
			answers, err = passAnswers(r.stream, inner, op)
		}
	}
	if err == nil {
		return nil, errAnswered
	}
	_ = session.Close()
	<-ended
	if op != channel.OpExec {
		return nil, nil // there is no process left to act on
	}
	if answers == 0 {
		_ = r.stream.Answer(nil, nil)
	}
	return channel.Exit{Code: 128 + int(syscall.SIGKILL), Signal: int(syscall.SIGKILL), DiskFull: diskFull()}, nil
}

// passAnswers copies whole frames up to the last of a request, so that another can
// follow if they break off. What the host no longer wants is dropped.
func passAnswers(to, from *channel.Stream, op channel.Op) (answers int, err error) {
	for {
		kind, size, err := from.Next()
		if err != nil {
			return answers, err
		}
		if err := passFrame(to, from, kind, size); err != nil {
			return answers, err
		}
		if kind == channel.Reply {
			answers++
		}
		// A command has two replies: that it runs, and how it ended.
		if kind == channel.Failure || answers == 2 || answers == 1 && op != channel.OpExec {
			return answers, nil
		}
	}
}

func passFrame(to, from *channel.Stream, kind channel.Kind, size int) (err error) {
	if size > channel.ChunkSize { // only a message can be
		var message json.RawMessage
		if err = from.Decode(size, &message); err == nil {
			_ = to.Send(kind, message)
		}
		return err
	}
	c := channel.NewChunk()
	defer c.Free()
	if _, err = io.ReadFull(from.Conn, c.Bytes()[:size]); err == nil {
		_ = to.SendChunk(kind, c, size)
	}
	return err
}
