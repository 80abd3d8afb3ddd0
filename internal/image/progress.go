package image

import (
	"context"
	"io"
	"sync"
)

// A step reports its start, its end, and each megabyte between.
type step struct {
	report func(text string, done, total int64)
	text   string

	mu                    sync.Mutex
	done, reported, total int64
}

func newStep(opts Options, text string, total int64) *step {
	s := &step{report: opts.Progress, text: text, total: total}
	if s.report == nil {
		s.report = func(string, int64, int64) {}
	}
	s.report(text, 0, total)
	return s
}

func (s *step) advance(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done += int64(n); s.done-s.reported >= 1<<20 && s.done < s.total {
		s.reported = s.done
		s.report(s.text, s.done, s.total)
	}
}

func (s *step) finish() { s.report(s.text, s.total, s.total) }

// reader advances the step by what is read from r, until ctx ends.
func (s *step) reader(ctx context.Context, r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		s.advance(n)
		return n, err
	})
}

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
