package fstree

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// PackFiles writes a stream of the files that the listing wanted names, from the
// folder at path, in that order. It leaves out those that are no longer regular
// files, and writes no folders or hard links.
func PackFiles(ctx context.Context, w io.Writer, path string, wanted io.Reader, opts PackOptions) error {
	root, err := openDir(path)
	if err != nil {
		return pathError("open", path, err)
	}
	return packFiles(ctx, w, []dir{root}, wanted, opts)
}

// wantedBatch is how many files are asked of the disk at once.
const wantedBatch = 128

// packFiles takes each file from the first of roots that has it, and closes them.
func packFiles(ctx context.Context, w io.Writer, roots []dir, wanted io.Reader, opts PackOptions) error {
	layers := make([]cursor, len(roots))
	for i, root := range roots {
		layers[i].root = root
		defer root.close()
		defer layers[i].close()
	}
	p := newPacker(ctx, NewWriter(w), opts)
	p.links = nil
	list, reads := NewListingReader(wanted, opts.Limits), diskReads()
	batch, err := nextPaths(list)
	for len(batch) > 0 && err == nil {
		var next []string
		if next, err = nextPaths(list); err != nil {
			break
		}
		// Small files that are not in memory would each wait for the disk in turn. Asking
		// ahead costs a second opening, so it is done only while the disk is being read.
		if now := diskReads(); now != reads {
			reads = now
			for _, path := range next {
				if f, _, err := firstOf(layers, path); err == nil {
					f.expect()
					f.discard()
				}
			}
		}
		err, batch = p.files(layers, batch), next
	}
	if err != nil {
		return err
	}
	return p.w.Close()
}

func nextPaths(list *Reader) (paths []string, err error) {
	for len(paths) < wantedBatch {
		e, err := list.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("the list of wanted files: %w", err)
		}
		paths = append(paths, e.Path)
	}
	return paths, nil
}

func (p *packer) files(layers []cursor, paths []string) error {
	for _, path := range paths {
		f, st, err := firstOf(layers, path)
		if gone(err) {
			continue
		} else if err != nil {
			return pathError("open", path, err)
		}
		if err := p.file(f, st, path); err != nil {
			return err
		}
	}
	return nil
}

func firstOf(layers []cursor, path string) (f file, st status, err error) {
	parent, name := Split(path)
	for i := range layers {
		var d dir
		if d, err = layers[i].seek(parent, dir.childAt); err == nil {
			f, st, err = d.open(name)
		}
		if !gone(err) {
			break
		}
	}
	return f, st, err
}
