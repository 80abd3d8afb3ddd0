package runs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const (
	subprotocol = "paddock.v1"
	pingEvery   = 15 * time.Second
)

// socket is a connection on which a caller runs scripts, one at a time. Each run or
// resume gets exactly one result or error, and nothing of it follows that.
type socket struct {
	service *Service
	conn    *websocket.Conn
	life    context.Context
	decode  func([]byte) (*api.Message, error)
	// admit counts one more request.
	admit func() (route.Caller, error)
	work  sync.WaitGroup

	writing sync.Mutex // taken before mu

	mu     sync.Mutex
	host   *host // of the run in progress
	lastID int
}

func (s *Service) connector(a *route.API) func(*route.Request, *route.None) (*route.None, error) {
	decode := route.Decoder[api.Message](a)
	return func(r *route.Request, _ *route.None) (*route.None, error) {
		if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			return nil, api.Invalid.Errorf("this route takes a WebSocket, with the subprotocol %s", subprotocol)
		}
		// A page of another origin has no key, and no cookie stands in for one.
		conn, err := websocket.Accept(r.W, r.Request, &websocket.AcceptOptions{Subprotocols: []string{subprotocol}, InsecureSkipVerify: true})
		if err != nil {
			route.Track(r.W).Err = err
			return nil, nil // Accept has answered.
		}
		conn.SetReadLimit(route.DefaultMaxBody)
		c := &socket{service: s, conn: conn, decode: decode, admit: func() (route.Caller, error) { return a.Readmit(r) }}
		c.serve(r.Context())
		return nil, nil
	}
}

func (c *socket) serve(ctx context.Context) {
	var end context.CancelFunc
	c.life, end = context.WithCancel(ctx)
	defer c.work.Wait()
	defer c.conn.CloseNow() //nolint:errcheck // It may be closed already.
	defer end()
	defer context.AfterFunc(c.service.life, end)()
	c.work.Go(c.watch)
	for {
		kind, data, err := c.conn.Read(context.Background()) // watch closes the connection, with a reason.
		if err != nil {
			return
		}
		if kind != websocket.MessageText || !utf8.Valid(data) {
			err = api.Invalid.Errorf("a frame must be JSON text in UTF-8")
		} else {
			err = c.receive(data)
		}
		if err != nil {
			c.reject(err)
		}
	}
}

// watch closes the connection when its life ends or the caller falls silent.
func (c *socket) watch() {
	for tick := time.Tick(pingEvery); ; {
		select {
		case <-c.life.Done():
			why, _ := errors.AsType[*api.Error](context.Cause(c.life))
			_ = c.conn.Close(websocket.StatusGoingAway, cmp.Or(why, errClosing).Code) // It may be closed already.
			return
		case <-tick:
			ctx, cancel := context.WithTimeout(c.life, route.Patience)
			err := c.conn.Ping(ctx)
			if cancel(); err != nil {
				_ = c.conn.CloseNow() // Likewise.
				return
			}
		}
	}
}

func (c *socket) receive(data []byte) error {
	m, err := c.decode(data)
	switch {
	case err != nil:
		return err
	case m.Type == "return", m.Type == "throw", m.Type == "interrupt":
		c.deliver(m)
		return nil
	case m.Type == "run" && m.Run != nil, m.Type == "resume" && m.RunID != "":
		return c.begin(m)
	}
	return api.Invalid.Errorf("a caller sends run with a run, resume with a runId, and return, throw or interrupt")
}

// reject ends the run in progress with err, or else sends it.
func (c *socket) reject(err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	h := c.host
	c.mu.Unlock()
	if h != nil {
		h.cancel(err)
	} else {
		c.write(&api.Message{Type: "error", Error: route.Classify(err)})
	}
}

func (c *socket) begin(m *api.Message) error {
	by, err := c.admit()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.host != nil {
		return api.Conflict.Errorf("a connection takes one run at a time, so the one in progress was ended")
	}
	ctx, cancel := context.WithCancelCause(c.life)
	h := &host{socket: c, functions: m.Functions, cancel: cancel, pending: map[int]chan *api.Message{}}
	c.host = h
	c.work.Go(func() {
		defer cancel(nil)
		run, err := c.run(ctx, by, m, h)
		if err == nil {
			c.finish(h, &api.Message{Type: "result", Result: run})
			return
		}
		told := route.Classify(cmp.Or(context.Cause(ctx), err))
		if told.Code == api.Internal.Name && c.life.Err() == nil {
			c.service.logger.Error("a run failed", "tenant", by.Tenant, "error", err)
		}
		c.finish(h, &api.Message{Type: "error", Error: told})
	})
	return nil
}

func (c *socket) run(ctx context.Context, by route.Caller, m *api.Message, h *host) (*api.Run, error) {
	if m.Type == "run" {
		run, _, err := c.service.start(ctx, by, m.Run, h)
		return run, err
	}
	rec, err := c.service.resume(ctx, by, m.RunID, cmp.Or(m.Resume, &api.Resume{}), h)
	if err != nil {
		return nil, err
	}
	return &rec.Run, nil
}

// finish cancels the calls that have no answer, and frees the connection for the next run.
func (c *socket) finish(h *host, last *api.Message) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	c.host = nil
	c.mu.Unlock()
	for id := range h.pending {
		c.write(&api.Message{Type: "cancel", ID: id})
	}
	c.write(last)
}

// write is for the holder of writing. If it fails, the connection ends.
func (c *socket) write(m *api.Message) {
	if c.life.Err() != nil {
		return
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	ctx, cancel := context.WithTimeout(c.life, route.Patience)
	defer cancel()
	if encoder.Encode(m) != nil || c.conn.Write(ctx, websocket.MessageText, data.Bytes()) != nil {
		_ = c.conn.CloseNow() // It may be closed already.
	}
}
