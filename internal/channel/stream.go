package channel

import "github.com/libp2p/go-yamux/v5"

// Stream is one request.
type Stream struct {
	*Frames
	Conn *yamux.Stream
}

// NewStream frames conn.
func NewStream(conn *yamux.Stream) *Stream { return &Stream{NewFrames(conn), conn} }

// Finish ends the stream both ways. The other side can still read what was sent,
// and its writes fail rather than block.
func (s *Stream) Finish() {
	_ = s.Conn.CloseWrite()
	s.Abort()
}

// Abort ends the stream at once, and wakes whoever reads or writes it.
func (s *Stream) Abort() { _ = s.Conn.Reset() }
