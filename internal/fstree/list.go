package fstree

import (
	"context"
	"fmt"
	"io"
)

// List writes what [Pack] would for the folder at path, but as a listing: without
// contents, and with a [Stamp] on each file for which one can be trusted.
//
// A file gets no stamp if it changed so lately that the next change might get the
// same time. Writes through a mapping need not change any time, so a file also gets
// none while a process that the caller can inspect shares a mapping of it, and none
// ever on tmpfs, where even the first such write can leave no trace.
func List(ctx context.Context, w io.Writer, path string, opts PackOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	now := fileClock()
	root, err := openDir(path)
	if err != nil {
		return pathError("open", path, err)
	}
	l := &lister{packer: newPacker(ctx, NewListingWriter(w), opts), queue: make(chan *batch, 8), next: &batch{}}
	var walkErr error
	go func() {
		defer close(l.queue)
		walkErr = l.walk(root, ".")
		l.flush()
	}()
	trusted := stampRule(root, now)
	for b := range l.queue {
		<-b.done
		for i := 0; err == nil && i < len(b.items); i++ {
			if err = l.write(&b.items[i], trusted); err != nil {
				cancel()
			}
		}
		for _, d := range b.finished {
			d.close()
		}
	}
	if err != nil {
		return err
	} else if walkErr != nil {
		return walkErr
	}
	return l.w.Close()
}

// lister reads folders on one goroutine, and asks about their files on others.
type lister struct {
	*packer
	queue chan *batch
	next  *batch
}

type batch struct {
	items    []item
	finished []dir // needed by no later batch
	done     chan struct{}
}

type item struct {
	status
	in         dir
	name, path string // name is empty once status is known
	err        error
}

const batchItems, batchFolders = 128, 16

func (l *lister) flush() {
	b := l.next
	b.done, l.next = make(chan struct{}), &batch{items: make([]item, 0, batchItems)}
	go func() {
		defer close(b.done)
		for i := range b.items {
			if it := &b.items[i]; it.name != "" {
				it.status, it.err = it.in.describe(it.name)
			}
		}
	}()
	l.queue <- b
}

func (l *lister) enqueue(it item) {
	if l.next.items = append(l.next.items, it); len(l.next.items) >= batchItems || len(l.next.finished) >= batchFolders {
		l.flush()
	}
}

func (l *lister) walk(d dir, path string) error {
	defer func() { l.next.finished = append(l.next.finished, d) }()
	st, list, err := l.read(d, path)
	if err != nil {
		return err
	}
	l.enqueue(item{status: st, path: path})
	for _, m := range list {
		sub := Join(path, m.name)
		if err := l.ctx.Err(); err != nil {
			return err
		} else if l.skips(sub) {
			continue
		}
		if m.kind != File {
			child, err := d.child(m.name)
			if err == nil {
				if err := l.walk(child, sub); err != nil {
					return err
				}
				continue
			} else if !gone(err) {
				return pathError("open", sub, err)
			}
		}
		l.enqueue(item{in: d, name: m.name, path: sub})
	}
	return nil
}

func (l *lister) write(it *item, trusted func(*status) bool) error {
	switch {
	case gone(it.err):
		return nil
	case it.err != nil:
		return pathError("read", it.path, it.err)
	case it.Kind == File && trusted(&it.status):
		it.Stamp = Stamp{Inode: it.id.inode, ChangeTime: it.ctime}
	}
	return l.add(it.status, it.path, nil)
}

// PackFiles writes a stream of the files that the listing wanted names, from the
// folder at path, in that order. It leaves out those that are no longer regular
// files, and writes no folders or hard links.
func PackFiles(ctx context.Context, w io.Writer, path string, wanted io.Reader, opts PackOptions) error {
	root, err := openDir(path)
	if err != nil {
		return pathError("open", path, err)
	}
	defer root.close()
	c := cursor{root: root}
	defer c.close()
	p := newPacker(ctx, NewWriter(w), opts)
	p.links = nil
	for list := NewListingReader(wanted, opts.Limits); ; {
		e, err := list.Next()
		if err == io.EOF {
			return p.w.Close()
		} else if err != nil {
			return fmt.Errorf("the list of wanted files: %w", err)
		}
		parent, name := Split(e.Path)
		d, err := c.seek(parent, dir.childAt)
		if err == nil {
			err = p.member(d, member{name: name, kind: File}, e.Path)
		} else if err = pathError("open", parent, err); gone(err) {
			continue
		}
		if err != nil {
			return err
		}
	}
}
