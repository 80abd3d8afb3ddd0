package mcpserver

import (
	"context"
	"sync"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script/js"
)

// keeper has one sandbox open, from its first use until the server's end.
type keeper struct {
	life context.Context
	open func(context.Context) (*sandbox.Sandbox, error)
	warn func(format string, args ...any)

	mu      sync.Mutex
	sb      *sandbox.Sandbox
	opening *opening
	untold  string // what a model has yet to learn
	// work is what must end before the process does. None begins after life has ended.
	work sync.WaitGroup
}

type opening struct {
	done chan struct{}
	sb   *sandbox.Sandbox // nil after a failure
}

// get returns a running sandbox. Its errors are for a model.
func (k *keeper) get(ctx context.Context) (*sandbox.Sandbox, error) {
	k.mu.Lock()
	if k.sb != nil && k.sb.Err() == nil {
		defer k.mu.Unlock()
		return k.sb, nil
	} else if k.life.Err() != nil {
		k.mu.Unlock()
		return nil, js.Errorf("The server is stopping.")
	}
	o, old := k.opening, k.sb
	if o == nil {
		o = &opening{done: make(chan struct{})}
		k.opening = o
		k.work.Go(func() { k.replace(old, o) }) // a long setup outlasts a client's patience
	}
	k.mu.Unlock()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-o.done:
	}
	if o.sb == nil {
		return nil, js.Errorf("The sandbox could not be started, so the call was not made. Paddock's standard error tells the user why.")
	}
	return o.sb, nil
}

func (k *keeper) replace(old *sandbox.Sandbox, o *opening) {
	defer close(o.done)
	if old != nil {
		k.warn("the sandbox is started again: %v", old.Err())
		if err := old.Close(); err != nil {
			k.warn("%v", err)
		}
	}
	sb, err := k.open(k.life)
	if err != nil && k.life.Err() == nil {
		k.warn("the sandbox cannot be started: %v", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.opening = nil; err != nil {
		return
	}
	k.sb, o.sb = sb, sb
	if old != nil && old.Name() != "" {
		k.untold = "\n\n[The sandbox had ended, and has been started again. Its workspace is kept, but earlier processes, sessions and interpreter variables are gone.]"
	} else if old != nil {
		k.untold = "\n\n[The sandbox had ended, and this is a new one. Earlier files, processes, sessions and interpreter variables are gone.]"
	}
}

// news returns, once, text to add to a reply.
func (k *keeper) news() (text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	text, k.untold = k.untold, ""
	return text
}

// spawn runs work that ends with life, unless that has ended.
func (k *keeper) spawn(work func()) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.life.Err() != nil {
		return false
	}
	k.work.Go(work)
	return true
}

// close comes after life has ended.
func (k *keeper) close() error {
	k.mu.Lock()
	k.untold = "" // and whoever saw life has added their work
	k.mu.Unlock()
	if k.work.Wait(); k.sb == nil {
		return nil
	}
	return k.sb.Close()
}
