package mask

import (
	"bytes"
	"errors"
	"io"
)

// stream masks text that arrives in pieces. It holds back only an end that may
// be the start of a secret.
type stream struct {
	*Masker
	// prompt lets a start of up to three bytes go; the rest is masked when it comes.
	prompt bool
	// text and out are the last bytes, as they came and as masked.
	text, out []byte
	sent      int // of out
}

// next takes a piece, and returns what can go on. That is valid until the next call.
func (s *stream) next(piece []byte, last bool) []byte {
	if old := len(s.text) - (s.longest - 1); old > 0 {
		s.text, s.out, s.sent = append(s.text[:0], s.text[old:]...), append(s.out[:0], s.out[old:]...), s.sent-old
	}
	s.text, s.out = append(s.text, piece...), append(s.out, piece...)
	s.cover(s.out, s.text)
	from := s.sent
	if last {
		s.text, s.sent = s.text[:0], 0
		ready := s.out[from:]
		s.out = s.out[:0]
		return ready
	}
	s.sent = max(from, len(s.text)-s.undecided())
	return s.out[from:s.sent]
}

func (s *stream) held() int { return len(s.out) - s.sent }

// undecided returns the length of the longest end of the text that starts a secret.
func (s *stream) undecided() (longest int) {
	for _, form := range s.forms {
		least := longest
		if s.prompt {
			least = max(least, min(3, len(form)/4))
		}
		for n := min(len(form)-1, len(s.text)); n > least; n-- {
			if end := s.text[len(s.text)-n:]; end[0] == form[0] && bytes.HasPrefix(form, end) {
				longest = n
				break
			}
		}
	}
	return longest
}

// Reader returns r with its secrets overwritten. If prompt is set, a pause after
// the first three bytes or fewer of a secret lets those through: otherwise a
// binary message that happens to end in one would never arrive whole.
func (m *Masker) Reader(r io.Reader, prompt bool) io.Reader {
	return &reader{source: r, stream: stream{Masker: m, prompt: prompt}}
}

type reader struct {
	stream
	source io.Reader
	ready  []byte
	err    error
}

func (r *reader) Read(p []byte) (n int, err error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		n, r.err = r.source.Read(p)
		r.ready = r.next(p[:n], errors.Is(r.err, io.EOF)) // after another error, what is held is dropped
	}
	n = copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) == 0 {
		err = r.err
	}
	return n, err
}
