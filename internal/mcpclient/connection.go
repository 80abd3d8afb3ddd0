package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// handshakeVersion is the last version of MCP that opens with "initialize".
// It is tried first, since many servers exit or fall silent at any other opening.
const handshakeVersion = "2025-11-25"

// link is a transport that fills in the [exchange] of a request's context.
type link interface {
	mcp.Transport
	// stop ends the link by force and releases all it holds. It may be repeated.
	stop()
	// explain words a failure to connect for the user. It follows stop.
	explain(err error) error
}

// connection is one session with a server.
type connection struct {
	session *mcp.ClientSession
	specs   []*mcp.Tool // the tools when it was made
	retired atomic.Bool
	probed  atomic.Bool // a probe is under way
}

// dial connects and lists the tools, which the SDK must have seen to call them.
func (c *Client) dial(ctx context.Context, name string, config ServerConfig) (*connection, error) {
	config, err := config.expand()
	if err == nil {
		err = config.check("")
	}
	if err != nil {
		return nil, err
	}
	conn, declined, err := c.dialVersion(ctx, name, config, handshakeVersion)
	if declined {
		if conn, _, err := c.dialVersion(ctx, name, config, ""); err == nil { // the SDK's latest
			return conn, nil
		}
	}
	return conn, err
}

// dialVersion also reports whether the server answered the opening with an error.
func (c *Client) dialVersion(ctx context.Context, name string, config ServerConfig, version string) (_ *connection, declined bool, err error) {
	if err := c.admit(); err != nil {
		return nil, false, err
	}
	var l link
	if config.URL != "" {
		l, err = newHTTPLink(name, config, c.options)
	} else {
		l, err = startProcess(config, c.options.Dir)
	}
	if err != nil {
		c.open.Done()
		return nil, false, err
	}

	// The SDK waits for a server that hangs even after ctx has ended.
	detach := context.AfterFunc(ctx, l.stop)
	conn, opening := &connection{}, &exchange{}
	conn.session, err = newSDKClient().Connect(opening.attach(ctx), l, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err == nil {
		conn.specs, err = conn.list(ctx)
	} else {
		declined = opening.outcome().declined()
	}
	if !detach() {
		err = context.Cause(ctx)
	}
	if err != nil {
		conn.close(l)
		c.open.Done()
		return nil, declined, l.explain(err)
	}
	go func() {
		defer c.open.Done()
		defer context.AfterFunc(c.life, func() { conn.close(l) })()
		_ = conn.session.Wait() // the calls that it failed report why
		conn.retired.Store(true)
		l.stop()
	}()
	return conn, false, nil
}

func newSDKClient() *mcp.Client {
	client := mcp.NewClient(&mcp.Implementation{Name: "paddock", Version: "1"}, &mcp.ClientOptions{
		Capabilities:   &mcp.ClientCapabilities{},
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}, // it would send calls again
	})
	// Refresh must ask the server, not the SDK's cache.
	client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if page, ok := result.(*mcp.ListToolsResult); ok && page != nil {
				page.TTLMs = 0
			}
			return result, err
		}
	})
	return client
}

func (c *connection) list(ctx context.Context) ([]*mcp.Tool, error) {
	if offers := c.session.InitializeResult().Capabilities; offers != nil && offers.Tools == nil {
		return nil, nil
	}
	var specs []*mcp.Tool
	cursor := ""
	for range MaxTools {
		x := &exchange{}
		page, err := c.session.ListTools(x.attach(ctx), &mcp.ListToolsParams{Cursor: cursor})
		if response := x.outcome().response; response != nil && response.Error == nil {
			page, err = readPage(response.Result)
		}
		if err != nil {
			return nil, err
		}
		if specs = append(specs, page.Tools...); len(specs) > MaxTools {
			return nil, fmt.Errorf("it has more than %d tools", MaxTools)
		}
		if cursor = page.NextCursor; cursor == "" {
			return specs, nil
		}
	}
	return nil, errors.New("its list of tools never ends")
}

// readPage keeps each schema as it was written, where the SDK would round its
// numbers and sort its keys. A malformed field costs only itself.
func readPage(result json.RawMessage) (*mcp.ListToolsResult, error) {
	var raw struct {
		NextCursor string            `json:"nextCursor"`
		Tools      []json.RawMessage `json:"tools"`
	}
	if err := json.Unmarshal(result, &raw); err != nil {
		return nil, fmt.Errorf("its list of tools is malformed: %w", err)
	}
	page := &mcp.ListToolsResult{NextCursor: raw.NextCursor}
	for _, data := range raw.Tools {
		spec := &mcp.Tool{InputSchema: new(json.RawMessage), OutputSchema: new(json.RawMessage)}
		_ = json.Unmarshal(data, spec) // it skips a field of the wrong type
		if spec.Name != "" {
			page.Tools = append(page.Tools, spec)
		}
	}
	return page, nil
}

// retire keeps new calls off the connection, and ends it after those in flight.
func (c *connection) retire() {
	if !c.retired.Swap(true) {
		go c.session.Close() //nolint:errcheck // it is given up either way
	}
}

// close lets the session take its leave briefly, and stops the link.
func (c *connection) close(l link) {
	defer l.stop()
	if c.session == nil {
		return
	}
	c.retired.Store(true)
	closed := make(chan struct{})
	go func() {
		_ = c.session.Close() // stop follows either way
		close(closed)
	}()
	briefly(closed)
}

// briefly reports whether done is closed within the grace.
func briefly(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(grace):
		return false
	}
}
