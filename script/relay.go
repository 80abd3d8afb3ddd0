package script

import "sync"

// relay runs a call that the run has nothing to do but wait for, and then goes
// on with the run on that same goroutine. Handing each outcome back to Run's
// goroutine would wake a thread, which triples the cost of a quick call. Run's
// goroutine only watches, and takes the run back if it ends during a call.
type relay struct {
	run  *run
	done chan struct{}

	mu   sync.Mutex // held by whoever touches the run
	over bool
	err  *Error
}

func (r *run) relay(first *invocation) *Error {
	l := &relay{run: r, done: make(chan struct{})}
	exited := r.worker.Exited()
	go l.carry(first)
	select {
	case <-l.done:
	case <-r.ctx.Done():
	case <-exited:
	}
	l.mu.Lock() // a turn in progress ends by itself, for the same reasons
	defer l.mu.Unlock()
	if !l.over {
		l.over, l.err = true, r.workerGone()
	}
	return l.err
}

// carry starts with in, or else with the outcome that is waiting.
func (l *relay) carry(in *invocation) {
	returned := false
	defer func() {
		if !returned { // the function called runtime.Goexit
			go l.carry(nil)
		}
	}()
	if in == nil {
		in = l.advance()
	}
	for ; in != nil; in = l.advance() {
		in.run()
	}
	returned = true
}

func (l *relay) advance() (next *invocation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return nil
	}
	if next, l.err = l.run.advance(); next == nil {
		l.over = true
		close(l.done)
	}
	return next
}
