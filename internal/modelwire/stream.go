package modelwire

import (
	"errors"
	"fmt"
	"io"
)

const (
	maxStream = 64 << 20 // a token may take 300 bytes of events
	// maxValues bounds the JSON values of one event, as an SDK may decode two bytes into
	// a struct of kilobytes. Some events repeat the schemas of all the tools.
	maxValues = 20_000
)

// stream bounds a body of server-sent events, and tells a lost connection from that.
type stream struct {
	io.ReadCloser
	size, values, column int
	previous             byte
	inString, escaped    bool
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if s.size += n; s.size > maxStream {
		return 0, fmt.Errorf("the model's reply is a stream of over %d MiB", maxStream>>20)
	}
	for _, b := range p[:n] {
		if s.count(b); s.values > maxValues {
			return 0, fmt.Errorf("an event of the model's reply has over %d values", maxValues)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = lost(err)
	}
	return n, err
}

func (s *stream) count(b byte) {
	switch {
	case b == '\n':
		if s.column == 0 || s.column == 1 && s.previous == '\r' {
			s.values = 0 // an empty line ends an event
		}
		s.column, s.inString, s.escaped = -1, false, false
	case s.escaped:
		s.escaped = false
	case b == '"':
		s.inString = !s.inString
	case s.inString:
		s.escaped = b == '\\'
	case b == ',', b == '[':
		s.values++
	}
	s.column, s.previous = s.column+1, b
}
