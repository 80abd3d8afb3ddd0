package e2b

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
)

const root = "root"

// bound returns a context that also ends with the sandbox.
func (i *instance) bound(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	spare := context.AfterFunc(i.life, func() { cancel(context.Cause(i.life)) })
	return ctx, func(cause error) {
		spare()
		cancel(cause)
	}
}

// post sends a request to the daemon in the sandbox, on behalf of a user.
func (i *instance) post(ctx context.Context, path, user, contentType string, body io.Reader) (io.ReadCloser, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, i.daemon+path, body)
	if err != nil {
		return nil, err
	}
	r.SetBasicAuth(user, "")
	for name, value := range map[string]string{
		"Content-Type": contentType, "Connect-Protocol-Version": "1", e2bwire.HeaderKeepalive: "1",
		e2bwire.HeaderSandbox: i.remote.SandboxID, e2bwire.HeaderPort: daemonPort, e2bwire.HeaderAccessToken: i.remote.AccessToken,
	} {
		r.Header.Set(name, value)
	}
	return i.backend.client.send(r, i.remote.AccessToken)
}

// tell makes an RPC on a process, whose answer is empty.
func (i *instance) tell(ctx context.Context, method string, in e2bwire.Control) error {
	ctx, cancel := i.bound(ctx)
	defer cancel(nil)
	data, _ := json.Marshal(in) // It holds only numbers, strings and bytes.
	body, err := i.post(ctx, e2bwire.ProcessService+method, root, "application/json", bytes.NewReader(data))
	if err == nil {
		err = decode(body, nil)
	}
	return i.explain(ctx, err)
}

// stream is the answer of an RPC with many messages. It must be closed.
type stream struct {
	i     *instance
	ctx   context.Context
	close context.CancelCauseFunc
	body  io.Reader
}

var errSilent = fmt.Errorf("the sandbox has sent nothing for %v", patience)

// open starts a stream, which lasts as long as ctx.
func (i *instance) open(ctx context.Context, path, user string, in any) (*stream, error) {
	frame, err := e2bwire.Frame(in)
	if err != nil {
		return nil, err
	}
	s := &stream{i: i}
	s.ctx, s.close = i.bound(ctx)
	defer time.AfterFunc(patience, func() { s.close(errSilent) }).Stop()
	body, err := i.post(s.ctx, path, user, e2bwire.StreamType, bytes.NewReader(frame))
	if err != nil {
		defer s.close(nil)
		return nil, i.explain(s.ctx, err)
	}
	context.AfterFunc(s.ctx, func() { _ = body.Close() })
	s.body = body
	return s, nil
}

// next reads a message. Callers know their last one, so the stream's end is an error.
func (s *stream) next(message any) error {
	defer time.AfterFunc(patience, func() { s.close(errSilent) }).Stop()
	last, err := e2bwire.ReadFrame(s.body, maxReply, message)
	if rpc, ok := errors.AsType[*e2bwire.RPCError](err); ok {
		err = &refusal{http.StatusOK, rpc.Code, printable(rpc.Message, s.i.remote.AccessToken)}
	} else if last || errors.Is(err, io.EOF) {
		err = errors.New("E2B ended a stream early")
	} else if err != nil {
		err = fmt.Errorf("read a stream from E2B: %w", err)
	}
	return s.i.explain(s.ctx, err)
}

// finish reads what follows the last message, so that the connection can serve again.
func (s *stream) finish() {
	go func() {
		defer s.close(nil)
		defer time.AfterFunc(time.Second, func() { s.close(nil) }).Stop()
		_, _ = io.CopyN(io.Discard, s.body, 4<<10)
	}()
}
