package exectree

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// tarScript needs GNU's tar. What it leaves out, even all, is then asked for file by file.
const tarScript = `cd "$0" && exec tar -c -f - --format=posix --hard-dereference --no-recursion --ignore-failed-read --null -T -`

func readListing(listing []byte) (entries []fstree.Entry, err error) {
	for r := fstree.NewListingReader(bytes.NewReader(listing), fstree.Limits{}); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
}

// pack returns a stream of the entries, in which each file is as it is by then.
func (t Trees) pack(ctx context.Context, root string, entries []fstree.Entry) io.ReadCloser {
	return snapstore.Produce(func(w io.Writer) error {
		ctx, cancel := context.WithCancel(ctx)
		tarball := snapstore.Produce(func(w io.Writer) error { return t.tar(ctx, w, root, entries) })
		defer tarball.Close()
		defer cancel()
		var next fstree.Entry // of the tarball, or zero once that has no more
		archive, err := tarfs.NewReader(ctx, tarball, tarfs.Options{})
		if err == nil {
			defer archive.Close()
			next, _ = archive.Next()
		}
		out := fstree.NewWriter(w)
		for _, e := range entries {
			switch {
			case e.Kind != fstree.File:
				err = out.Add(e, nil)
			case next.Path != e.Path:
				err = t.addNamed(ctx, out, root, e.Path)
			default:
				if err = nil; next.Kind == fstree.File {
					err = out.Add(next, archive)
				}
				next, _ = archive.Next()
			}
			if err != nil {
				return err
			}
		}
		return out.Close()
	})
}

func (t Trees) tar(ctx context.Context, w io.Writer, root string, entries []fstree.Entry) error {
	var names []byte
	for _, e := range entries {
		if e.Kind == fstree.File {
			names = append(append(append(names, "./"...), e.Path...), 0)
		}
	}
	if names == nil || t.Frozen() {
		return nil
	}
	return t.Script(ctx, func(input io.Writer) error {
		_, err := input.Write(names)
		return err
	}, w, tarScript, root)
}

// addNamed leaves out what is no longer a file.
func (t Trees) addNamed(ctx context.Context, out *fstree.Writer, root, name string) error {
	e, err := t.Entry(ctx, root+"/"+name, false)
	if e.Path = name; err == nil && e.Kind == fstree.File {
		err = t.addFile(ctx, out, e, root+"/"+name)
	}
	if errors.Is(err, fs.ErrNotExist) { // if it came from out, that keeps it
		return nil
	}
	return err
}

func (t Trees) addFile(ctx context.Context, out *fstree.Writer, e fstree.Entry, path string) error {
	content, err := t.Open(ctx, path)
	if err != nil {
		return err
	}
	defer content.Close()
	return out.Add(e, content)
}
