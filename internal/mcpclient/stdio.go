package mcpclient

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Connect makes the process an [mcp.Transport].
func (p *process) Connect(ctx context.Context) (mcp.Connection, error) {
	transport := &mcp.IOTransport{
		Reader:        io.NopCloser(p.stdout), // left open for a server's last words
		Writer:        requestPipe{p.stdin},
		MaxLineLength: MaxMessageBytes,
	}
	conn, err := transport.Connect(ctx)
	return &stdioConn{Connection: conn}, err
}

var errUnwritten = errors.New("the server no longer reads its input")

// requestPipe marks the writes of which the server got nothing.
type requestPipe struct{ io.WriteCloser }

func (p requestPipe) Write(b []byte) (int, error) {
	n, err := p.WriteCloser.Write(b)
	if n == 0 && err != nil {
		err = &retold{errUnwritten.Error(), errors.Join(errUnwritten, err)}
	}
	return n, err
}

// stdioConn fills in exchanges. Wrapping is safe here, since the SDK's stdio
// connection has unexported hooks only for servers.
type stdioConn struct {
	mcp.Connection
	waiting sync.Map // of jsonrpc.ID to *exchange
}

func (c *stdioConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	var x *exchange
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() {
		if x = exchangeOf(ctx); x != nil {
			c.waiting.Store(req.ID, x)
			context.AfterFunc(ctx, func() { c.waiting.Delete(req.ID) })
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	x.note(func(o *outcome) { o.sent = true })

	// A server that does not read blocks the write, which ignores ctx.
	written := make(chan error, 1)
	go func() { written <- c.Connection.Write(ctx, msg) }()
	select {
	case err := <-written:
		if errors.Is(err, errUnwritten) {
			x.note(func(o *outcome) { o.sent = false })
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *stdioConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := c.Connection.Read(ctx)
	if response, ok := msg.(*jsonrpc.Response); ok {
		if x, ok := c.waiting.LoadAndDelete(response.ID); ok {
			x.(*exchange).note(func(o *outcome) { o.response = response })
		}
	}
	return msg, err
}
