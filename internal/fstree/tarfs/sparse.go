package tarfs

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Extent is a run of data in a file.
type Extent struct{ Offset, Length int64 }

// Mapped is a source that knows where the current file's data is before it is read.
type Mapped interface {
	fstree.Sparse
	// Extents lists the data in order. The rest of the file is holes.
	Extents() []Extent
}

const (
	tarBlock = 512
	// minHoles is where the sparse form starts to be worth its being less portable.
	minHoles = 1 << 20
	// maxExtents keeps a map under the megabyte that archive/tar reads.
	maxExtents = 30_000
)

func sparse(runs []Extent, size int64) bool {
	for _, run := range runs {
		size -= run.Length
	}
	return size >= minHoles
}

// blocks widens runs to whole blocks, as GNU tar expects, and joins neighbours
// until few enough are left.
func blocks(runs []Extent, size int64) (joined []Extent) {
	for gap := int64(0); gap == 0 || len(joined) > maxExtents; gap = max(gap*2, 4096) {
		joined = joined[:0]
		for _, run := range runs {
			start := run.Offset &^ (tarBlock - 1)
			end := min(size, (run.Offset+run.Length+tarBlock-1)&^(tarBlock-1))
			if n := len(joined) - 1; n >= 0 && start <= joined[n].Offset+joined[n].Length+gap {
				joined[n].Length = end - joined[n].Offset
			} else {
				joined = append(joined, Extent{start, end - start})
			}
		}
	}
	return joined
}

// sparse writes GNU's sparse format 1.0, which archive/tar reads but cannot write:
// records in the extended header, and a map in front of the data.
func (t *writer) sparse(h *tar.Header, exact []Extent, src Mapped) error {
	runs := blocks(exact, h.Size)
	body := fmt.Appendf(nil, "%d\n", len(runs)+1)
	var data int64
	for _, run := range runs {
		body = fmt.Appendf(body, "%d\n%d\n", run.Offset, run.Length)
		data += run.Length
	}
	body = fmt.Appendf(body, "%d\n0\n", h.Size)
	body = append(body, make([]byte, -len(body)&(tarBlock-1))...)

	// archive/tar drops GNU.sparse records, so they are written under another name
	// of the same length and renamed.
	const real, standIn = " GNU.sparse.", " gnu.sparse."
	stored := *h
	stored.Name, stored.Size = "GNUSparseFile.0/data", int64(len(body))+data
	stored.PAXRecords = map[string]string{
		"gnu.sparse.major": "1", "gnu.sparse.minor": "0", "gnu.sparse.name": h.Name,
		"gnu.sparse.realsize": strconv.FormatInt(h.Size, 10),
	}
	var head bytes.Buffer
	if err := tar.NewWriter(&head).WriteHeader(&stored); err != nil {
		return err
	}
	records := head.Bytes()
	for _, key := range []string{"major=", "minor=", "name="} { // in order, each before the file's name can imitate it
		copy(records[bytes.Index(records, []byte(standIn+key)):], real)
	}
	copy(records[bytes.LastIndex(records, []byte(standIn+"realsize=")):], real)
	if err := t.tar.Flush(); err != nil {
		return err
	}
	if _, err := t.raw.Write(append(records, body...)); err != nil {
		return err
	}
	in := &seeker{src: src}
	for _, run := range runs {
		if err := in.skipTo(run.Offset); err != nil {
			return err
		}
		if err := t.copy(t.raw, in, run.Length); err != nil {
			return err
		}
	}
	_, err := t.raw.Write(make([]byte, -data&(tarBlock-1)))
	return err
}

// seeker reads sparse content, and can skip a part of a hole.
type seeker struct {
	src       fstree.Sparse
	at, zeros int64 // zeros were skipped in src, and are still ahead
}

func (s *seeker) skipTo(offset int64) error {
	hole, err := s.src.SkipHole()
	s.zeros += hole - (offset - s.at)
	s.at = offset
	if err == nil && s.zeros < 0 {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (s *seeker) Read(p []byte) (n int, err error) {
	if s.zeros == 0 {
		n, err = s.src.Read(p)
	} else {
		n = int(min(s.zeros, int64(len(p))))
		clear(p[:n])
		s.zeros -= int64(n)
	}
	s.at += int64(n)
	return n, err
}
