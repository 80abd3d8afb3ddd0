package fstree

import (
	"cmp"
	"fmt"
)

// Limits bounds a tree. A zero field takes its default.
type Limits struct {
	Entries   int64 // default 1,000,000
	Bytes     int64 // the content of all files, without holes; default 64 GiB
	FileSize  int64 // of one file, holes included; default 16 TiB
	NameBytes int64 // all paths and targets together; default 256 MiB
}

// WithDefaults fills in the zero fields.
func (l Limits) WithDefaults() Limits {
	return Limits{
		Entries:   cmp.Or(l.Entries, 1_000_000),
		Bytes:     cmp.Or(l.Bytes, 64<<30),
		FileSize:  cmp.Or(l.FileSize, 16<<40),
		NameBytes: cmp.Or(l.NameBytes, 256<<20),
	}
}

// Meter counts a tree against its limits.
type Meter struct {
	limits                Limits
	entries, names, bytes int64
}

// NewMeter returns a Meter at zero.
func NewMeter(l Limits) *Meter { return &Meter{limits: l.WithDefaults()} }

// Entry counts e, but not its content.
func (m *Meter) Entry(e *Entry) error {
	m.entries++
	m.names += int64(len(e.Path) + len(e.Target))
	switch {
	case m.entries > m.limits.Entries:
		return fmt.Errorf("%w: it has over %d entries", ErrLimit, m.limits.Entries)
	case m.names > m.limits.NameBytes:
		return fmt.Errorf("%w: its paths have over %d bytes together", ErrLimit, m.limits.NameBytes)
	case e.Size > m.limits.FileSize:
		return fmt.Errorf("%w: %q has over %d bytes", ErrLimit, e.Path, m.limits.FileSize)
	}
	return nil
}

// Content counts n bytes of the file at path.
func (m *Meter) Content(path string, n int64) error {
	if n > m.limits.Bytes-m.bytes {
		return fmt.Errorf("%w: with %q, its files have over %d bytes together", ErrLimit, path, m.limits.Bytes)
	}
	m.bytes += n
	return nil
}
