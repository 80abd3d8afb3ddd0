package sandbox

import "context"

// Event is a change to a file.
type Event struct {
	// Path is absolute.
	Path string
	Op   EventOp
}

// EventOp is what happened to a file.
type EventOp string

// A move is a rename of the old path and then a create of the new one.
const (
	EventCreate EventOp = "create"
	EventWrite  EventOp = "write"
	EventRemove EventOp = "remove"
	EventRename EventOp = "rename"
	EventChmod  EventOp = "chmod"
)

// WatchOptions adjust [Sandbox.Watch].
type WatchOptions struct {
	// Recursive also watches the folders below, present and future.
	Recursive bool
}

// Watcher reports changes to files.
type Watcher struct {
	s      *Sandbox
	m      *machine
	next   func() (Event, error)
	cancel context.CancelFunc
}

// Watch watches a file or a folder's members from now until the context ends or the
// watcher is closed. A watch does not keep the sandbox from being idle.
func (s *Sandbox) Watch(ctx context.Context, path string, o WatchOptions) (*Watcher, error) {
	if _, ok := s.machine().Instance.(Notifier); !ok {
		return nil, unsupported("watch files")
	}
	ctx, cancel := context.WithCancel(ctx)
	var on *machine
	next, err := look(ctx, s, path, func(m *machine, path string) (func() (Event, error), error) {
		on = m
		return m.Instance.(Notifier).Watch(ctx, path, o.Recursive)
	})
	if err != nil {
		cancel()
		return nil, err
	}
	return &Watcher{s, on, next, cancel}, nil
}

// Next waits for the next change, and is for one goroutine at a time. A change may be
// reported twice. If some were missed, because they came faster than Next was
// called, that is an error, and like any error it ends the watch.
func (w *Watcher) Next() (Event, error) {
	event, err := w.next()
	return event, w.s.explainOn(w.m, err)
}

// Close ends the watch, and a Next that waits.
func (w *Watcher) Close() error {
	w.cancel()
	return nil
}
