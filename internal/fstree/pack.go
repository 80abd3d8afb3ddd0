package fstree

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
)

// PackOptions adjusts [Pack].
type PackOptions struct {
	// Exclude has paths, relative to the root, to leave out with all below them.
	Exclude []string
	// Skip, if set, leaves out more: it is asked about each path, as for Exclude.
	Skip func(path string) bool
	// Overlay reads the folder as a layer of an overlayfs mounted with userxattr,
	// with its whiteouts and opaque folders.
	Overlay bool
	// MapOwner, if set, gives the owner to record for the one on disk.
	MapOwner func(uid, gid uint32) (uint32, uint32)
	// Go, if set, starts the goroutines of a listing.
	Go     func(func())
	Limits Limits
}

// Pack writes the folder at path to w as one whole stream, in the order of
// [Compare], or the file at path as the entry ".". Links in path itself are
// followed, and none below it. Sockets and devices are left out, and so is what
// vanishes meanwhile. A file that shrinks while it is read is an error.
func Pack(ctx context.Context, w io.Writer, path string, opts PackOptions) error {
	p := newPacker(ctx, NewWriter(w), opts)
	root, err := openDir(path)
	switch {
	case err == nil:
		defer root.close()
		err = p.folder(root, ".")
	case errors.Is(err, syscall.ENOTDIR):
		err = p.single(path)
	default:
		err = pathError("open", path, err)
	}
	if err != nil {
		return err
	}
	return p.w.Close()
}

type packer struct {
	PackOptions
	ctx      context.Context
	w        *Writer
	excluded map[string]bool
	links    map[fileID]string // the first path of each file with several
	content  fileContent
}

func newPacker(ctx context.Context, w *Writer, opts PackOptions) *packer {
	w.meter = NewMeter(opts.Limits)
	p := &packer{PackOptions: opts, ctx: ctx, w: w, excluded: map[string]bool{}, links: map[fileID]string{}}
	for _, path := range opts.Exclude {
		p.excluded[path] = true
	}
	return p
}

func (p *packer) skips(path string) bool { return p.excluded[path] || p.Skip != nil && p.Skip(path) }

func (p *packer) single(path string) error {
	f, st, err := openPath(path)
	if errors.Is(err, errReplaced) {
		err = errors.New("it is neither a regular file nor a folder")
	}
	if err != nil {
		return pathError("open", path, err)
	}
	return p.file(f, st, ".")
}

// read returns the status of d and its members, sorted.
func (p *packer) read(d dir, path string, layer bool) (status, []member, error) {
	st, err := d.stat()
	if err == nil && layer && path != "." {
		st.Opaque, err = d.opaque()
	}
	if err != nil {
		return st, nil, pathError("read", path, err)
	}
	list, err := d.members()
	if err != nil && !gone(err) {
		return st, nil, pathError("read", path, err)
	}
	slices.SortFunc(list, func(a, b member) int { return strings.Compare(a.name, b.name) })
	return st, slices.CompactFunc(list, func(a, b member) bool { return a.name == b.name }), nil
}

func (p *packer) folder(d dir, path string) error {
	st, list, err := p.read(d, path, p.Overlay)
	if err == nil {
		err = p.add(st, path, nil)
	}
	for i := 0; err == nil && i < len(list); i++ {
		if sub := Join(path, list[i].name); !p.skips(sub) {
			err = p.member(d, list[i], sub)
		}
	}
	return err
}

func (p *packer) member(d dir, m member, path string) (err error) {
	st := status{Entry: Entry{Kind: File}}
	if m.kind != File {
		st, err = d.describe(m.name)
	}
	switch {
	case err != nil:
	case st.Kind == File:
		var f file
		if f, st, err = d.open(m.name); err == nil {
			return p.file(f, st, path)
		}
	case st.Kind == Dir:
		var sub dir
		if sub, err = d.child(m.name); err == nil {
			defer sub.close()
			return p.folder(sub, path)
		}
	default:
		return p.add(st, path, nil)
	}
	if gone(err) {
		return nil
	}
	return pathError("open", path, err)
}

// describe is lstat with the target of a link.
func (d dir) describe(name string) (status, error) {
	st, err := d.lstat(name)
	if err == nil && st.Kind == Symlink {
		st.Target, err = d.readlink(name)
	}
	return st, err
}

func (p *packer) file(f file, st status, path string) error {
	defer f.discard()
	p.content = fileContent{ctx: p.ctx, f: f, size: st.Size}
	if !st.sparse {
		p.content.end = st.Size
	}
	return p.add(st, path, &p.content)
}

func (p *packer) add(st status, path string, content io.Reader) error {
	if err := p.ctx.Err(); err != nil {
		return err
	}
	e := st.Entry
	e.Path = path
	if p.MapOwner != nil {
		e.UID, e.GID = p.MapOwner(e.UID, e.GID)
	}
	switch {
	case e.Kind == 0, e.Kind == Whiteout && !p.Overlay:
		return nil
	case e.Kind == Whiteout:
		e = Entry{Path: path, Kind: Whiteout}
	case e.Kind != Dir && st.linked && p.links != nil:
		if first, seen := p.links[st.id]; seen {
			e = Entry{Path: path, Kind: Hardlink, Target: first}
		} else {
			p.links[st.id] = path
		}
	}
	return p.w.Add(e, content)
}

// fileContent reads a file as [Sparse] content.
type fileContent struct {
	ctx        context.Context
	f          file
	at, size   int64
	start, end int64 // the current run of data
}

func (c *fileContent) SkipHole() (int64, error) {
	if c.at >= c.end {
		c.start, c.end = c.f.extent(c.at, c.size)
	}
	hole := max(0, c.start-c.at)
	c.at += hole
	return hole, c.ctx.Err()
}

// Read must follow SkipHole.
func (c *fileContent) Read(p []byte) (int, error) {
	n, err := c.f.ReadAt(p[:min(int64(len(p)), c.end-c.at)], c.at)
	c.at += int64(n)
	return n, err
}
