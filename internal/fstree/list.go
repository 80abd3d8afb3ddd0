package fstree

import (
	"context"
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
	root, err := openDir(path)
	if err != nil {
		return pathError("open", path, err)
	}
	return list(ctx, w, stack{upper: &root}, hostStamper(root), opts)
}

// stack is one folder in the upper and the lower layer of an overlay. Either may be nil.
type stack struct{ upper, lower *dir }

// stamper gives the stamp of a file. It is made before the first file is looked at.
type stamper func(st *status, lower bool) Stamp

// list closes root.
func list(ctx context.Context, w io.Writer, root stack, stamp stamper, opts PackOptions) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l := &lister{packer: newPacker(ctx, NewListingWriter(w), opts), queue: make(chan *batch, 8), spare: make(chan []item, 10), next: &batch{}}
	var walkErr error
	if l.Go == nil {
		l.Go = func(f func()) { go f() }
	}
	l.Go(func() {
		defer close(l.queue)
		walkErr = l.walk(root, ".", false)
		l.flush()
	})
	for b := range l.queue {
		<-b.done
		for i := 0; err == nil && i < len(b.items); i++ {
			if err = l.write(&b.items[i], stamp); err != nil {
				cancel()
			}
		}
		for _, d := range b.finished {
			d.close()
		}
		select {
		case l.spare <- b.items[:0]:
		default:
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
	spare chan []item
	next  *batch
}

type batch struct {
	items    []item
	finished []*dir // needed by no later batch
	done     chan struct{}
}

type item struct {
	status
	in    *dir // nil once status is known
	name  string
	lower bool
	err   error
}

const batchItems, batchFolders = 256, 32

func (l *lister) flush() {
	b := l.next
	b.done, l.next = make(chan struct{}), &batch{}
	select {
	case l.next.items = <-l.spare:
	default:
	}
	l.Go(func() {
		defer close(b.done)
		for i := range b.items {
			if it := &b.items[i]; it.in != nil {
				path := it.Path
				it.status, it.err = it.in.describe(it.name)
				it.Path = path
			}
		}
	})
	l.queue <- b
}

func (l *lister) enqueue(it item, path string) {
	it.Path = path
	if l.next.items = append(l.next.items, it); len(l.next.items) >= batchItems || len(l.next.finished) >= batchFolders {
		l.flush()
	}
}

// walk lists a folder as an overlay would show it. With covers, it takes the place of
// something else in the lower layer.
func (l *lister) walk(s stack, path string, covers bool) error {
	defer func() {
		for _, d := range []*dir{s.upper, s.lower} {
			if d != nil {
				l.next.finished = append(l.next.finished, d)
			}
		}
	}()
	st, upper, lower, err := l.readStack(s, path)
	if err != nil {
		return err
	}
	st.Opaque = l.Overlay && (st.Opaque || covers)
	l.enqueue(item{status: st}, path)
	for len(upper)+len(lower) > 0 {
		var m member
		var in stack
		inUpper := len(lower) == 0 || len(upper) > 0 && upper[0].name <= lower[0].name
		if len(upper) == 0 || len(lower) > 0 && lower[0].name <= upper[0].name {
			m, in.lower, lower = lower[0], s.lower, lower[1:]
		}
		if inUpper {
			m, in.upper, upper = upper[0], s.upper, upper[1:]
		}
		if sub := Join(path, m.name); !l.skips(sub) {
			if err := l.visit(in, m, sub); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lister) readStack(s stack, path string) (st status, upper, lower []member, err error) {
	if s.upper == nil {
		st, lower, err = l.read(*s.lower, path, l.Overlay)
		return st, nil, lower, err
	}
	if st, upper, err = l.read(*s.upper, path, l.Overlay || s.lower != nil); err != nil || s.lower == nil || st.Opaque {
		return st, upper, nil, err
	}
	below, lower, err := l.read(*s.lower, path, l.Overlay)
	st.Opaque = below.Opaque
	return st, upper, lower, err
}

// visit lists a member of the folders in.
func (l *lister) visit(in stack, m member, path string) error {
	if len(path) > MaxPath {
		return (&Entry{Path: path}).Validate()
	} else if err := l.ctx.Err(); err != nil {
		return err
	}
	top := in.upper
	if top == nil {
		top = in.lower
	}
	if m.kind != File {
		child, err := top.child(m.name)
		switch {
		case gone(err):
		case err != nil:
			return pathError("open", path, err)
		case in.upper == nil:
			return l.walk(stack{lower: &child}, path, false)
		case in.lower == nil:
			return l.walk(stack{upper: &child}, path, false)
		default:
			if below, err := in.lower.child(m.name); err == nil {
				return l.walk(stack{&child, &below}, path, false)
			} else if !gone(err) {
				child.close()
				return pathError("open", path, err)
			}
			return l.walk(stack{upper: &child}, path, true)
		}
	}
	l.enqueue(item{in: top, name: m.name, lower: in.upper == nil}, path)
	return nil
}

func (l *lister) write(it *item, stamp stamper) error {
	switch {
	case it.err != nil && gone(it.err):
		return nil
	case it.err != nil:
		return pathError("read", it.Path, it.err)
	case it.Kind == Dir && it.in != nil: // it was something else a moment ago
		return nil
	case it.Kind == File:
		it.Stamp = stamp(&it.status, it.lower)
	}
	return l.add(it.status, it.Path, nil)
}
