package envd

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	maxWatchers = 32
	// maxPending bounds the events that wait for a poll, each counted as its name and eventCost.
	maxPending = 1 << 20
	eventCost  = 64
)

var eventTypes = map[sandbox.EventOp]string{
	sandbox.EventCreate: "EVENT_TYPE_CREATE", sandbox.EventWrite: "EVENT_TYPE_WRITE", sandbox.EventRemove: "EVENT_TYPE_REMOVE",
	sandbox.EventRename: "EVENT_TYPE_RENAME", sandbox.EventChmod: "EVENT_TYPE_CHMOD",
}

// openWatch returns a function that waits for each change, for as long as life.
func (c *Call) openWatch(life context.Context, in e2bwire.Path) (next func() (e2bwire.FileEvent, error), err error) {
	user, err := c.caller()
	if err != nil {
		return nil, err
	}
	dir, err := c.folder(user, in.Path)
	if err != nil {
		return nil, err
	}
	w, err := c.Sandbox.Watch(life, dir, sandbox.WatchOptions{Recursive: in.Recursive})
	return func() (e2bwire.FileEvent, error) {
		event, err := w.Next()
		name := strings.TrimLeft(strings.TrimPrefix(event.Path, dir), "/")
		if name == "" {
			name = "."
		}
		return e2bwire.FileEvent{Name: name, Type: eventTypes[event.Op]}, err
	}, err
}

func (c *Call) watch(in e2bwire.Path, t timing) error {
	life, end := context.WithCancel(c.ctx())
	defer end()
	next, err := c.openWatch(life, in)
	if err == nil {
		err = answer.Send(c.W, frameOf(e2bwire.WatchMessage{Start: &e2bwire.Empty{}}))
	}
	if err != nil {
		return err
	}
	frames := make(chan []byte)
	var failure error
	go func() {
		defer close(frames)
		for {
			var event e2bwire.FileEvent
			if event, failure = next(); failure != nil {
				return
			}
			select {
			case frames <- frameOf(e2bwire.WatchMessage{Filesystem: &event}):
			case <-life.Done():
				return
			}
		}
	}()
	if err := c.relay(frames, t, e2bwire.WatchMessage{Keepalive: &e2bwire.Empty{}}); err != nil {
		return err
	}
	return failure
}

// watcherTable has the watches that clients poll.
type watcherTable struct {
	mu  sync.Mutex
	all map[string]*watcher
}

// watcher is guarded by its table's mu.
type watcher struct {
	end     context.CancelFunc
	pending []e2bwire.FileEvent
	size    int
	err     error
}

func (c *Call) createWatcher(in e2bwire.Path) (e2bwire.Watcher, error) {
	life, end := context.WithCancel(context.Background())
	spare := context.AfterFunc(c.ctx(), end)
	next, err := c.openWatch(life, in)
	spare()
	t, w, id := &c.State.watchers, &watcher{end: end}, rand.Text()
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && len(t.all) == maxWatchers {
		err = api.Limit.Errorf("a sandbox may have %d watchers: stop one first", maxWatchers)
	}
	if err != nil {
		end()
		return e2bwire.Watcher{}, err
	}
	if t.all == nil {
		t.all = map[string]*watcher{}
	}
	t.all[id] = w
	go t.collect(w, next)
	return e2bwire.Watcher{WatcherID: id}, nil
}

func (t *watcherTable) collect(w *watcher, next func() (e2bwire.FileEvent, error)) {
	defer w.end()
	for err := error(nil); err == nil; {
		var event e2bwire.FileEvent
		event, err = next()
		t.mu.Lock()
		if w.size += len(event.Name) + eventCost; err == nil && w.size > maxPending {
			err = api.Limit.Errorf("changes were missed, because too many came between two polls")
		}
		if w.err = err; err == nil {
			w.pending = append(w.pending, event)
		}
		t.mu.Unlock()
	}
}

func noWatcher(id string) error { return api.NotFound.Errorf("there is no watcher %.80q", id) }

// watcherEvents gives the error that ended a watch once the events before it are taken.
func (c *Call) watcherEvents(in e2bwire.Watcher) (out e2bwire.FileEvents, err error) {
	t := &c.State.watchers
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.all[in.WatcherID]
	if w == nil {
		return out, noWatcher(in.WatcherID)
	} else if out.Events, w.pending, w.size = w.pending, nil, 0; out.Events == nil {
		return out, w.err
	}
	return out, nil
}

func (c *Call) removeWatcher(in e2bwire.Watcher) (none e2bwire.Empty, err error) {
	t := &c.State.watchers
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.all[in.WatcherID]
	if w == nil {
		return none, noWatcher(in.WatcherID)
	}
	w.end()
	delete(t.all, in.WatcherID)
	return none, nil
}
