package mcpclient

import (
	"bytes"
	"io"
	"mime"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// watchedBody bounds a response, and notes the JSON-RPC response in it before
// the SDK has read that to its end.
type watchedBody struct {
	io.ReadCloser
	exchange *exchange
	release  func()
	events   bool   // it is a stream of server-sent events, not one message
	line     []byte // the event's unfinished line
	data     []byte // the message so far
	foreign  bool   // the event is of a type other than "message"
}

func watchBody(resp *http.Response, x *exchange, release func()) io.ReadCloser {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // the SDK refuses a bad one
	return &watchedBody{
		ReadCloser: http.MaxBytesReader(nil, resp.Body, MaxMessageBytes),
		exchange:   x, release: release, events: kind == "text/event-stream",
	}
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.exchange == nil {
		return n, err
	}
	if b.events {
		for piece := range bytes.Lines(p[:n]) {
			if b.line = append(b.line, piece...); piece[len(piece)-1] == '\n' {
				b.endLine()
			}
		}
	} else {
		b.data = append(b.data, p[:n]...)
	}
	if err == io.EOF {
		b.endLine()
		b.endMessage()
	}
	return n, err
}

func (b *watchedBody) endLine() {
	line := bytes.TrimRight(b.line, "\r\n")
	field, text, _ := bytes.Cut(line, []byte(":"))
	switch text = bytes.TrimSpace(text); {
	case len(line) == 0:
		b.endMessage()
	case string(field) == "data":
		b.data = append(append(b.data, text...), '\n')
	case string(field) == "event":
		b.foreign = len(text) > 0 && string(text) != "message"
	}
	b.line = b.line[:0]
}

// endMessage relies on MCP's rule that the only response in a body is the one
// to its request.
func (b *watchedBody) endMessage() {
	if len(b.data) > 0 && !b.foreign {
		msg, _ := jsonrpc.DecodeMessage(b.data) // the SDK reports a bad one
		if response, ok := msg.(*jsonrpc.Response); ok {
			b.exchange.note(func(o *outcome) { o.response = response })
		}
	}
	b.data, b.foreign = nil, false
}

func (b *watchedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
