package guest

import (
	"io"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// maxTurns is how many requests may work on files at once in a container. Each can hold a
// thread, and a workload at its limit on processes leaves the guest no more than it has.
const maxTurns = 8

// turns has an element for each request that is working. If it is nil, any number may.
type turns chan struct{}

func (t turns) take() {
	if t != nil {
		t <- struct{}{}
	}
}

func (t turns) leave() {
	if t != nil {
		<-t
	}
}

// yielding returns the stream for a request that has a turn and one goroutine. The turn is
// free while the request waits for the host.
func (t turns) yielding(stream *channel.Stream) *channel.Stream {
	if t == nil {
		return stream
	}
	return &channel.Stream{Frames: channel.NewFrames(yielder{stream.Conn, t}), Conn: stream.Conn}
}

type yielder struct {
	conn io.ReadWriter
	turns
}

func (y yielder) Read(b []byte) (int, error) {
	y.leave()
	defer y.take()
	return y.conn.Read(b)
}

func (y yielder) Write(b []byte) (int, error) {
	y.leave()
	defer y.take()
	return y.conn.Write(b)
}
