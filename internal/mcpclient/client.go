// Package mcpclient turns the tools of MCP servers, over stdio or streamable
// HTTP, into host functions.
//
// Values cross exactly in both directions, and a call that a server may have
// acted on is never sent again.
package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// MaxServers bounds the servers in a file.
	MaxServers = 100
	// MaxTools bounds the tools of one server, and the pages that list them.
	MaxTools = 2000
	// MaxMessageBytes bounds one message from a stdio server, and the whole
	// response to one HTTP request.
	MaxMessageBytes = 16 << 20

	defaultTimeout = 20 * time.Second
	// grace is how long each polite step of closing may take.
	grace = 250 * time.Millisecond
)

var errClosed = errors.New("the MCP client is closed")

// Options adjusts [Connect].
type Options struct {
	// Dir is where stdio servers run, and what a relative cwd starts from.
	// The default is the working folder.
	Dir string
	// Timeout is how long each server has to connect and list its tools.
	// The default is 20 seconds.
	Timeout time.Duration
	// Authorize returns the source of tokens for an HTTP server that has no
	// Authorization header, or nil for none. It is called for each connection.
	Authorize func(server string, endpoint *url.URL) Authorizer
}

// Client holds the connections to the servers of a [Config]. It is safe for
// concurrent use.
type Client struct {
	options Options
	servers []*server        // sorted by name
	unnamed map[string]error // the servers that cannot have a global

	life context.Context // ends with Close
	end  context.CancelCauseFunc

	mu   sync.Mutex     // orders additions to open before the end of life
	open sync.WaitGroup // connections, from before their start until all is released
}

// Connect reaches all servers in parallel and lists their tools. One that fails
// costs only its own tools: see [Client.Failures]. The connections outlive ctx,
// until [Client.Close].
func Connect(ctx context.Context, config Config, options Options) *Client {
	c := New(config, options)
	c.Refresh(ctx)
	return c
}

// New returns a client that has reached no server yet: see [Client.Reach].
func New(config Config, options Options) *Client {
	if options.Timeout <= 0 {
		options.Timeout = defaultTimeout
	}
	c := &Client{options: options, unnamed: map[string]error{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(config)) {
		global := globalName(name)
		if owner, taken := owners[global]; taken {
			c.unnamed[name] = fmt.Errorf("its name in programs, %s, is taken by the server %q: rename one of them", global, owner)
			continue
		}
		owners[global] = name
		s := &server{client: c, name: name, global: global, config: config[name], turn: make(chan struct{}, 1)}
		s.listing.Store(unasked)
		c.servers = append(c.servers, s)
	}
	return c
}

// Refresh lists every server's tools anew, and connects to those that are down.
// Tools handed out earlier stay callable.
func (c *Client) Refresh(ctx context.Context) {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	var all sync.WaitGroup
	for _, s := range c.servers {
		all.Go(func() { s.refresh(ctx) })
	}
	all.Wait()
}

// Tools returns the tools of the latest listing, sorted by server and name.
func (c *Client) Tools() []Tool {
	var tools []Tool
	for _, s := range c.servers {
		tools = append(tools, s.listing.Load().tools...)
	}
	return tools
}

// Failures says what the latest listing lacks, and why. A key is the name of a
// server, or "server/tool" for a single tool that cannot be named. The errors
// are for the user, not for programs: they may quote a server's stderr.
func (c *Client) Failures() map[string]error {
	failures := maps.Clone(c.unnamed)
	for _, s := range c.servers {
		for key, err := range s.listing.Load().failures {
			failures[key] = errors.Join(failures[key], err)
		}
	}
	return failures
}

// Close fails the calls in flight and ends all sessions, stdio servers and their
// process groups. It takes about a second at most, and may be called again.
func (c *Client) Close() {
	c.mu.Lock()
	c.end(errClosed)
	c.mu.Unlock()
	c.open.Wait()
}

// admit counts a new connection, unless the client is closed.
func (c *Client) admit() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return errClosed
	}
	c.open.Add(1)
	return nil
}

// bind returns a context that also ends when the client is closed.
func (c *Client) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(c.life, func() { cancel(errClosed) })
	return ctx, func() { detach(); cancel(nil) }
}

// timed gives a server its time to connect and list.
func (c *Client) timed(ctx context.Context) (context.Context, context.CancelFunc) {
	late := &retold{fmt.Sprintf("no answer within %v", c.options.Timeout), context.DeadlineExceeded}
	return context.WithTimeoutCause(ctx, c.options.Timeout, late)
}

// retold is an error in other words, which leave out what the original says.
type retold struct {
	text string
	err  error
}

func (e *retold) Error() string { return e.text }
func (e *retold) Unwrap() error { return e.err }
