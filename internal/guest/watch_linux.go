package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

type watcher struct {
	*fsnotify.Watcher
	stream *channel.Stream
	deep   bool
	// replacing is set between the two events of the rename that ends a write.
	replacing bool
}

func watch(stream *channel.Stream, r channel.File) (any, error) {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch %s: the sandbox has too many watches: %w", r.Path, err)
	}
	defer func() { _ = notify.Close() }()
	w := &watcher{Watcher: notify, stream: stream, deep: r.Deep}
	if _, err := os.Stat(string(r.Path)); err != nil {
		return nil, err
	}
	if err := w.add(string(r.Path), false); err != nil {
		return nil, err
	}
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, stream.Conn)
		close(gone)
	}()
	for err = stream.Answer(nil, nil); err == nil; {
		select {
		case <-gone:
			return nil, errAnswered
		case err = <-w.Errors:
			err = fmt.Errorf("watch %s: changes were missed: %w", r.Path, err)
		case event := <-w.Events:
			err = w.report(event)
		}
	}
	return nil, err
}

// add watches a path, and in a deep watch the folders below it. What is in a new
// folder by the time that it is watched gave no event, so it is announced.
func (w *watcher) add(name string, announce bool) error {
	switch err := w.Add(name); {
	case announce && errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("watch %s: the sandbox watches too many folders", name)
	case err != nil:
		return fmt.Errorf("watch %s: %w", name, err)
	case !w.deep:
		return nil
	}
	entries, _ := os.ReadDir(name) // it may be a file, or gone
	for _, entry := range entries {
		child := filepath.Join(name, entry.Name())
		if announce && !strings.HasPrefix(entry.Name(), tempPrefix) {
			if err := w.send(child, "create"); err != nil {
				return err
			}
		}
		if entry.IsDir() {
			if err := w.add(child, announce); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) send(name, op string) error {
	return w.stream.Answer(channel.Event{Path: channel.Text(name), Op: op}, nil)
}

func (w *watcher) report(event fsnotify.Event) error {
	replaced := w.replacing
	w.replacing = false
	switch {
	case strings.HasPrefix(filepath.Base(event.Name), tempPrefix):
		w.replacing = event.Has(fsnotify.Rename)
	case event.Has(fsnotify.Create):
		if err := w.send(event.Name, "create"); err != nil {
			return err
		}
		if info, err := os.Lstat(event.Name); err == nil && info.IsDir() && w.deep {
			return w.add(event.Name, true)
		} else if replaced {
			return w.send(event.Name, "write")
		}
	case event.Has(fsnotify.Write):
		return w.send(event.Name, "write")
	case event.Has(fsnotify.Remove):
		return w.send(event.Name, "remove")
	case event.Has(fsnotify.Rename):
		// The watches of a moved folder would report its old paths. They are set again at its new one.
		for _, name := range w.WatchList() {
			if fstree.Within(name, event.Name) {
				_ = w.Remove(name)
			}
		}
		return w.send(event.Name, "rename")
	case event.Has(fsnotify.Chmod):
		return w.send(event.Name, "chmod")
	}
	return nil
}
