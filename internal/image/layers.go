package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
)

const parallelLayers = 3

// A member is an entry of a layer. A file's content is in the spool.
type member struct {
	fstree.Entry
	offset int64
}

// A spool keeps the contents of all layers' files until it is known which remain.
type spool struct {
	file   io.WriterAt
	limits fstree.Limits

	mu    sync.Mutex
	meter *fstree.Meter
	end   int64
}

// reserve counts an entry against the limits, and returns a place for its content.
func (s *spool) reserve(e *fstree.Entry) (offset int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := errors.Join(s.meter.Entry(e), s.meter.Content(e.Path, e.Size)); err != nil {
		return 0, err
	}
	s.end += e.Size
	return s.end - e.Size, nil
}

// readLayers returns the verified members of each layer.
func (im *Image) readLayers(ctx context.Context, src store, contents io.WriterAt) ([][]member, error) {
	limits := im.opts.Limits.WithDefaults()
	var total int64
	for _, l := range im.layers {
		if l.Size > limits.Bytes-total {
			return nil, fmt.Errorf("%w: its layers have over %d bytes together", fstree.ErrLimit, limits.Bytes)
		}
		total += l.Size
	}
	text := "Reading the layers"
	if _, ok := src.(registry); ok {
		text = "Downloading the layers"
	}
	step := newStep(im.opts, text, total)
	s := &spool{file: contents, limits: limits, meter: fstree.NewMeter(limits)}
	all := make([][]member, len(im.layers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayers)
	for i, l := range im.layers {
		group.Go(func() error {
			content, err := src.blob(ctx, l.blob)
			if err == nil {
				defer content.Close()
				all[i], err = s.readLayer(ctx, l, step.reader(ctx, io.LimitReader(content, l.Size)))
			}
			if err != nil {
				return fmt.Errorf("layer %d: %w", i+1, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	step.finish()
	return all, nil
}

// readLayer checks the content against the configuration, and not only the blob
// against the manifest: else one image could take another's ID.
func (s *spool) readLayer(ctx context.Context, l layer, r io.Reader) ([]member, error) {
	stored, content := sha256.New(), sha256.New()
	plain, err := decompress(io.TeeReader(r, stored))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	members, err := s.readMembers(ctx, io.TeeReader(plain, content))
	if err == nil && l.Digest != "" {
		err = mismatch("it", fmt.Sprintf("sha256:%x", stored.Sum(nil)), l.Digest)
	}
	if err == nil {
		err = mismatch("its content", fmt.Sprintf("sha256:%x", content.Sum(nil)), l.DiffID)
	}
	return members, err
}

// readMembers reads r to its end.
func (s *spool) readMembers(ctx context.Context, r io.Reader) ([]member, error) {
	entries, err := tarfs.NewReader(ctx, r, tarfs.Options{Layer: true, Limits: s.limits})
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	var members []member
	buf := make([]byte, 128<<10)
	for {
		e, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return members, nil
		} else if err != nil {
			return nil, err
		}
		offset, err := s.reserve(&e)
		if err == nil && e.Size > 0 {
			_, err = io.CopyBuffer(io.NewOffsetWriter(s.file, offset), entries, buf)
		}
		if err != nil {
			return nil, err
		}
		members = append(members, member{e, offset})
	}
}
