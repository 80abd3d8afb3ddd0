package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/spool"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// maxUnreadSessions is how many may have ended without the model's having asked.
const maxUnreadSessions = 16

// shellSession is a command whose end the model has not been told.
type shellSession struct {
	id       int
	line     string
	tty      bool
	restarts int // of the sandbox when it began
	process  *sandbox.Process
	output   *unread
	calls    atomic.Int32 // that are about to read it

	mu   sync.Mutex
	keys []byte // that the terminal has yet to take
}

func (s *shellSession) ended() bool {
	select {
	case <-s.process.Done():
		return true
	default:
		return false
	}
}

// attend keeps the session from being forgotten as unread.
func (s *shellSession) attend() (leave func()) {
	s.calls.Add(1)
	return func() { s.calls.Add(-1) }
}

// send does not wait for the process to read.
func (s *shellSession) send(ctx context.Context, chars string) error {
	const ctrlC = "\x03"
	s.mu.Lock()
	waiting := len(s.keys)
	fits := waiting+len(chars) <= maxKeys
	interrupt := strings.TrimSpace(chars) == ctrlC && (!s.tty || waiting > len(ctrlC))
	if s.tty && fits && !interrupt {
		if s.keys = append(s.keys, chars...); waiting == 0 {
			go s.feed(s.keys)
		}
	}
	s.mu.Unlock()
	switch {
	case s.ended():
		return nil // the reply says so
	case interrupt:
		return s.process.Signal(ctx, sandbox.SIGINT)
	case !s.tty:
		return errors.New("this session has no terminal, so it takes only Ctrl-C (U+0003) or kill. To type into a command, start it with tty set to true")
	case !fits:
		return fmt.Errorf("chars has %d bytes, %d more are still unread, and the limit is %d", len(chars), waiting, maxKeys)
	}
	return nil
}

func (s *shellSession) feed(keys []byte) {
	for len(keys) > 0 {
		_, _ = s.process.Stdin().Write(keys) // it fails once the process has ended
		s.mu.Lock()
		s.keys = slices.Clone(s.keys[len(keys):])
		keys = s.keys
		s.mu.Unlock()
	}
}

// shellSessions are those of one sandbox, oldest first.
type shellSessions struct {
	budget spool.Budget
	mu     sync.Mutex
	list   []*shellSession
}

func (all *shellSessions) forget(unwanted func(*shellSession) bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.list = slices.DeleteFunc(all.list, func(s *shellSession) bool {
		if !unwanted(s) {
			return false
		}
		s.output.close()
		return true
	})
}

func (all *shellSessions) drop() { all.forget(func(*shellSession) bool { return true }) }

func (all *shellSessions) remove(s *shellSession) {
	all.forget(func(other *shellSession) bool { return other == s })
}

// current leaves out those that went with an earlier machine.
func (all *shellSessions) current(sb *sandbox.Sandbox) []*shellSession {
	all.forget(func(s *shellSession) bool { return s.restarts != sb.Restarts() })
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Clone(all.list)
}

// add gives a session a random id, since a conversation may hold those of earlier sandboxes.
func (all *shellSessions) add(sb *sandbox.Sandbox, s *shellSession) {
	ended := slices.DeleteFunc(all.current(sb), func(old *shellSession) bool { return !old.ended() || old.calls.Load() > 0 })
	for _, old := range ended[:max(0, len(ended)-maxUnreadSessions)] {
		all.remove(old)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for s.id == 0 || slices.ContainsFunc(all.list, func(other *shellSession) bool { return other.id == s.id }) {
		s.id = 1e8 + rand.IntN(9e8)
	}
	all.list = append(all.list, s)
}

func (all *shellSessions) find(sb *sandbox.Sandbox, id int) *shellSession {
	for _, s := range all.current(sb) {
		if s.id == id {
			return s
		}
	}
	return nil
}

func (all *shellSessions) describe(sb *sandbox.Sandbox) string {
	var lines string
	for _, s := range all.current(sb) {
		if !s.ended() {
			lines += fmt.Sprintf("\n- %d: %.80q", s.id, s.line)
		}
	}
	if lines == "" {
		return "No session is running."
	}
	return "These sessions are running, and write_stdin with kill set to true ends one:" + lines
}

// await replies when the session ends, or it is time to yield.
func (all *shellSessions) await(ctx context.Context, sb *sandbox.Sandbox, s *shellSession, began time.Time, yield time.Duration, tokens int) (Output, error) {
	waiting, stop := context.WithTimeout(ctx, yield)
	defer stop()
	res, err := s.process.Wait(waiting)
	if ctx.Err() != nil {
		return Output{}, context.Cause(ctx) // its output waits for the next call
	} else if res == nil {
		err = nil
	} else {
		defer all.remove(s)
	}
	return s.reply(ctx, sb, began, tokens, res, err)
}
