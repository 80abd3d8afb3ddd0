package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// Functions are host functions that the client serves.
type Functions struct {
	List []api.HostFunction
	// Call answers a message of type call with a return or a throw. It is called concurrently.
	Call func(context.Context, api.Message) api.Message
}

// Run runs a script. Functions may be nil.
func (c *Client) Run(ctx context.Context, run api.NewRun, f *Functions) (api.Run, error) {
	if f == nil {
		return call[api.Run](ctx, c, http.MethodPost, at("runs"), run)
	}
	return c.serve(ctx, api.Message{Type: "run", Run: &run}, f)
}

// Resume goes on with a paused run.
func (c *Client) Resume(ctx context.Context, id string, resume api.Resume, f *Functions) (api.Run, error) {
	if f == nil {
		return call[api.Run](ctx, c, http.MethodPost, at("runs", id, "resume"), resume)
	}
	return c.serve(ctx, api.Message{Type: "resume", RunID: id, Resume: &resume}, f)
}

// GetRun returns a run that has paused at some time, as it is now.
func (c *Client) GetRun(ctx context.Context, id string) (api.Run, error) {
	return call[api.Run](ctx, c, http.MethodGet, at("runs", id), nil)
}

// Approvals lists what waits for a person.
func (c *Client) Approvals(ctx context.Context) ([]api.Approval, error) {
	return list[api.Approval](ctx, c, at("approvals"))
}

// Answer gives a verdict on an approval.
func (c *Client) Answer(ctx context.Context, id string, verdict api.Verdict) (api.Answered, error) {
	return call[api.Answered](ctx, c, http.MethodPost, at("approvals", id), verdict)
}

// serve sends the first message, and answers calls until the result comes.
func (c *Client) serve(ctx context.Context, first api.Message, f *Functions) (run api.Run, err error) {
	conn, res, err := websocket.Dial(ctx, c.base+at("runs", "connect"), &websocket.DialOptions{ //nolint:bodyclose // The library does.
		HTTPClient: c.http, HTTPHeader: c.header(), Subprotocols: []string{"paddock.v1"},
	})
	if err != nil && res != nil && res.Body != nil {
		return run, refusal(res)
	} else if err != nil {
		return run, c.unreached(ctx, err)
	}
	conn.SetReadLimit(maxAnswer)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer func() { _ = conn.CloseNow() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	send := func(m api.Message) error {
		data, err := marshal(m)
		if err != nil {
			return err
		}
		return conn.Write(ctx, websocket.MessageText, data)
	}
	var running sync.Map // How to cancel each call, by its id.
	first.Functions = f.List
	for err = send(first); err == nil; {
		var m api.Message
		var data []byte
		if _, data, err = conn.Read(ctx); err == nil {
			err = json.Unmarshal(data, &m)
		}
		switch {
		case err != nil:
		case m.Result != nil:
			return *m.Result, nil
		case m.Error != nil:
			return run, m.Error
		case m.Type == "cancel":
			if stop, ok := running.Load(m.ID); ok {
				stop.(context.CancelFunc)()
			}
		case m.Type == "call":
			ctx, stop := context.WithCancel(ctx)
			running.Store(m.ID, stop)
			calls.Go(func() {
				defer stop()
				answer := f.Call(ctx, m)
				running.Delete(m.ID)
				if answer.ID = m.ID; ctx.Err() == nil {
					_ = send(answer) // The next read fails too.
				}
			})
		}
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		err = cause
	}
	return run, fmt.Errorf("the connection to the server was lost: %w", err)
}
