// Package spool holds a command's output in bounded memory until it is read.
package spool

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// Edge is how many bytes of each end are always kept.
const Edge = 256 << 10

// Budget bounds the host's disk that several spools take together. The zero value is unused.
type Budget struct{ used atomic.Int64 }

const budgetSize = 128 << 20

func (b *Budget) take(n int64) bool {
	if b.used.Add(n) > budgetSize {
		b.used.Add(-n)
		return false
	}
	return true
}

// Spool keeps both ends of what is written to it in memory, and as much as it may of the
// rest in a temporary file. It is not safe for concurrent use, and must be closed.
type Spool struct {
	// Limit is the size up to which nothing is left out, if the budget and the disk allow.
	Limit  int64
	Budget *Budget

	// The content is head, then filed bytes in file, then lost bytes, then tail.
	head, tail  []byte
	file        *os.File
	filed, lost int64
}

// Write never fails.
func (s *Spool) Write(b []byte) (int, error) {
	n := min(len(b), Edge-len(s.head))
	s.head, s.tail = append(s.head, b[:n]...), append(s.tail, b[n:]...)
	if old := len(s.tail) - Edge; old >= Edge {
		if !s.store(s.tail[:old]) {
			s.lost += int64(old)
		}
		s.tail = append(s.tail[:0], s.tail[old:]...)
	}
	return len(b), nil
}

func (s *Spool) store(b []byte) bool {
	n := int64(len(b))
	if s.lost > 0 || s.filed+n+2*Edge > s.Limit {
		return false
	}
	if s.file == nil {
		f, err := os.CreateTemp("", "paddock-output-")
		if err != nil {
			return false
		}
		os.Remove(f.Name()) // Windows refuses, and leaves it to Close
		s.file = f
	}
	if !s.Budget.take(n) {
		return false
	} else if _, err := s.file.Write(b); err != nil {
		s.Budget.used.Add(-n)
		return false
	}
	s.filed += n
	return true
}

// Size counts all that was written.
func (s *Spool) Size() int64 { return int64(len(s.head)+len(s.tail)) + s.filed + s.lost }

// Lost counts the bytes that [Spool.Reader] leaves out.
func (s *Spool) Lost() int64 { return s.lost }

// Ends returns the first and the last n bytes, where n is at most [Edge]. If those
// would meet, first is everything.
func (s *Spool) Ends(n int) (first, last []byte) {
	kept := append(bytes.Clone(s.head), s.tail...)
	if s.Size() <= 2*int64(n) {
		return kept, nil
	}
	return kept[:n], kept[len(kept)-n:]
}

// Reader returns the content, with a note in place of what was lost.
func (s *Spool) Reader() io.Reader {
	var note []byte
	if s.lost > 0 {
		note = fmt.Appendf(nil, "\n[… %d bytes were not kept …]\n", s.lost)
	}
	return io.MultiReader(bytes.NewReader(s.head), io.NewSectionReader(s.file, 0, s.filed), bytes.NewReader(note), bytes.NewReader(s.tail))
}

// Close frees the file, and its part of the budget.
func (s *Spool) Close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
		s.Budget.used.Add(-s.filed)
	}
	*s = Spool{}
}
