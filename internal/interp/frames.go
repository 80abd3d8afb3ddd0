package interp

import (
	"bytes"
	"crypto/rand"
	"errors"
	"strconv"
)

// A kernel shares stdout and stderr with its cells and their children, so that their
// output needs no relay and keeps its order with the end of a cell. Its own messages
// are JSON, cut into frames:
//
//	0xff, token, flags ('0' + first + 2*last), length (4 hex digits), payload
//
// Each frame is one write of at most PIPE_BUF bytes, which no other writer can
// split. The token is random, and 0xff is never part of UTF-8 text.
const (
	frameHeader = 5
	firstFrame  = 1
	lastFrame   = 2
)

var errBadFrame = errors.New("it sent a damaged message")

func newToken() string { return rand.Text() }

// A splitter separates one stream into plain output and messages.
type splitter struct {
	mark    []byte
	plain   func([]byte)
	message func([]byte) // gets nil for a message beyond maxMessageBytes
	damaged func(error)

	pending  []byte // what may be the start of a frame
	body     []byte
	tooLarge bool
}

func (s *splitter) Write(p []byte) (int, error) {
	data := p
	if len(s.pending) > 0 {
		data = append(s.pending, p...)
	}
	for {
		at := s.nextMark(data)
		if at > 0 {
			s.plain(data[:at])
			data = data[at:]
		}
		start := len(s.mark) + frameHeader
		if len(data) < start {
			break
		}
		flags := data[len(s.mark)] - '0'
		size, err := strconv.ParseUint(string(data[len(s.mark)+1:start]), 16, 12)
		if err != nil || flags > firstFrame|lastFrame {
			s.damaged(errBadFrame)
			data = data[start:]
			continue
		}
		end := start + int(size)
		if len(data) < end {
			break
		}
		s.frame(flags, data[start:end])
		data = data[end:]
	}
	s.pending = bytes.Clone(data)
	return len(p), nil
}

// nextMark returns the offset of the first mark, whole or cut off by the end of data.
func (s *splitter) nextMark(data []byte) int {
	if at := bytes.Index(data, s.mark); at >= 0 {
		return at
	}
	for at := max(0, len(data)-len(s.mark)+1); at < len(data); at++ {
		if bytes.HasPrefix(s.mark, data[at:]) {
			return at
		}
	}
	return len(data)
}

func (s *splitter) frame(flags byte, payload []byte) {
	if flags&firstFrame != 0 { // drops a message that an interrupt cut short
		s.body, s.tooLarge = nil, false
	}
	if s.tooLarge = s.tooLarge || len(s.body)+len(payload) > maxMessageBytes; s.tooLarge {
		s.body = nil
	} else {
		s.body = append(s.body, payload...)
	}
	if flags&lastFrame != 0 {
		s.message(s.body)
		s.body, s.tooLarge = nil, false
	}
}
