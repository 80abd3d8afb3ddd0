// Package exectree moves trees of files to and from a machine that offers only commands
// and files. It needs sh and tar there, and does better with GNU's find and tar. It
// trusts nothing that comes back: all passes the checks and limits of package fstree.
package exectree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

const workspace = "/workspace"

// Machine is what trees are moved with. Paths are absolute.
type Machine interface {
	// Script runs sh with a script, whose arguments start at $0. A status other than zero
	// is an error. Input may be nil.
	Script(ctx context.Context, input func(io.Writer) error, output io.Writer, script string, args ...string) error
	// Frozen reports that no script can run now.
	Frozen() bool
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	// Entry describes a file, and Entries the members of a folder, each with its name for
	// its Path. Sockets and devices have no Kind.
	Entry(ctx context.Context, path string, follow bool) (fstree.Entry, error)
	Entries(ctx context.Context, path string) ([]fstree.Entry, error)
}

// Trees has the methods for trees of a guest's client. Owners are neither read nor set.
type Trees struct{ Machine }

// ListPart returns a listing of the workspace.
func (t Trees) ListPart(ctx context.Context, part channel.Part) (io.ReadCloser, error) {
	entries, err := t.survey(ctx, workspace, part.Exclude)
	if err != nil {
		return nil, err
	}
	return snapstore.Produce(func(w io.Writer) error {
		out := fstree.NewListingWriter(w)
		for _, e := range entries {
			_ = out.Add(e, nil) // Close reports it
		}
		return out.Close()
	}), nil
}

// PackPart returns those files of the listing wanted that still exist.
func (t Trees) PackPart(ctx context.Context, _ channel.Part, wanted []byte) (io.ReadCloser, error) {
	entries, err := readListing(wanted)
	if err != nil {
		return nil, err
	}
	return t.pack(ctx, workspace, entries), nil
}

// PackTree returns the folder or file at root.
func (t Trees) PackTree(ctx context.Context, root string) (io.ReadCloser, error) {
	top, err := t.Entry(ctx, root, true)
	switch {
	case err != nil:
		return nil, err
	case top.Kind == fstree.File:
		return snapstore.Produce(func(w io.Writer) error {
			out := fstree.NewWriter(w)
			top.Path = "."
			if err := t.addFile(ctx, out, top, root); err != nil {
				return err
			}
			return out.Close()
		}), nil
	case top.Kind != fstree.Dir:
		return nil, fmt.Errorf("%s is neither a regular file nor a folder", root)
	}
	entries, err := t.survey(ctx, root, nil)
	if err != nil {
		return nil, err
	}
	return t.pack(ctx, root, entries), nil
}

// UnpackTree merges a tree into root.
func (t Trees) UnpackTree(ctx context.Context, root string, write func(io.Writer) error) error {
	_, err := t.Entry(ctx, root, true)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return t.unpack(ctx, root, write, &incoming{setRoot: err != nil})
}

// RestoreWorkspace fills an empty workspace, whose own mode stays as the provider made it.
func (t Trees) RestoreWorkspace(ctx context.Context, write func(io.Writer) error) error {
	return t.unpack(ctx, workspace, write, &incoming{keepSetID: true})
}

func (t Trees) unpack(ctx context.Context, root string, write func(io.Writer) error, in *incoming) error {
	stream := snapstore.Produce(write)
	defer stream.Close()
	in.Source, in.meter = fstree.NewReader(stream, fstree.Limits{}), fstree.NewMeter(fstree.Limits{})
	first, err := in.Source.Next()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.Path == "." && first.Kind == fstree.File {
		root, first.Path = path.Dir(root), path.Base(root)
	}
	if in.done = err != nil; !in.done && (first.Path != "." || in.setRoot) {
		in.first = &first
	}
	// The blocks that follow the end mark are read too, so that no write of them fails.
	const script = `mkdir -p "$0" && cd "$0" && tar -x -p -o -f - && cat >/dev/null`
	return t.Script(ctx, func(w io.Writer) error { return tarfs.Write(ctx, w, in, tarfs.Options{}) }, io.Discard, script, root)
}

// incoming is a tree as tar gets it, with holes as zeros.
type incoming struct {
	fstree.Source
	meter                    *fstree.Meter
	first                    *fstree.Entry
	done, setRoot, keepSetID bool
}

func (in *incoming) Next() (e fstree.Entry, err error) {
	if in.done {
		return e, io.EOF
	} else if in.first != nil {
		e, in.first = *in.first, nil
	} else if e, err = in.Source.Next(); err != nil {
		return e, err
	}
	if !in.keepSetID || e.Kind == fstree.File && (e.UID != 0 || e.GID != 0) {
		e.Mode &^= 0o6000
	}
	e.UID, e.GID = 0, 0
	return e, in.meter.Content(e.Path, e.Size)
}
