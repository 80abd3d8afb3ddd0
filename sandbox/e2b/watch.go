package e2b

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/sandbox"
)

var eventOps = map[string]sandbox.EventOp{
	"EVENT_TYPE_CREATE": sandbox.EventCreate, "EVENT_TYPE_WRITE": sandbox.EventWrite, "EVENT_TYPE_REMOVE": sandbox.EventRemove,
	"EVENT_TYPE_RENAME": sandbox.EventRename, "EVENT_TYPE_CHMOD": sandbox.EventChmod,
}

// watch follows a folder, since the daemon watches nothing else.
type watch struct {
	stream *stream
	folder string
	// only is set if just one member is wanted.
	only string
	// placing says that Write is giving a file its name, and written is the event that is owed for that.
	placing bool
	written *sandbox.Event
}

func (i *instance) Watch(ctx context.Context, name string, recursive bool) (func() (sandbox.Event, error), error) {
	if !utf8.ValidString(name) {
		return nil, unsupported("E2B watches only paths in UTF-8, and not %q", name)
	}
	info, err := i.Stat(ctx, name, true)
	if err != nil {
		return nil, err
	}
	w := &watch{folder: path.Clean(name)}
	if !info.Mode.IsDir() {
		w.folder, w.only, recursive = path.Dir(name), path.Base(name), false
	}
	if w.stream, err = i.open(ctx, e2bwire.FileService+"WatchDir", root, e2bwire.Path{Path: w.folder, Recursive: recursive}); err != nil {
		return nil, pathError("watch", name, err)
	}
	var first e2bwire.WatchMessage
	if err = w.stream.next(&first); err == nil && first.Start == nil {
		err = errors.New("E2B did not say that the watch is set")
	}
	if err != nil {
		w.stream.close(err)
		return nil, pathError("watch", name, err)
	}
	return w.next, nil
}

func (w *watch) next() (sandbox.Event, error) {
	if event := w.written; event != nil {
		w.written = nil
		return *event, nil
	}
	for {
		var m e2bwire.WatchMessage
		if err := w.stream.next(&m); err != nil {
			w.stream.close(err)
			return sandbox.Event{}, err
		} else if m.Filesystem == nil || eventOps[m.Filesystem.Type] == "" {
			continue
		}
		name, op := path.Clean(m.Filesystem.Name), eventOps[m.Filesystem.Type]
		if path.IsAbs(name) || strings.HasPrefix(name+"/", "../") {
			err := fmt.Errorf("E2B reported a change to %.100q, which is not in %s", name, w.folder)
			w.stream.close(err)
			return sandbox.Event{}, err
		}
		event, placed := sandbox.Event{Path: path.Join(w.folder, name), Op: op}, w.placing && op == sandbox.EventCreate
		hidden := strings.HasPrefix(path.Base(name), partial)
		if w.placing = hidden && op == sandbox.EventRename; hidden || w.only != "" && name != w.only {
			continue
		} else if placed {
			w.written = &sandbox.Event{Path: event.Path, Op: sandbox.EventWrite}
		}
		return event, nil
	}
}
