package mcpclient

import (
	"context"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// exchange records what became of a request below the SDK, which rounds the
// numbers in results and does not tell a server's errors from its own.
type exchange struct {
	request context.Context

	mu   sync.Mutex
	seen outcome
}

type outcome struct {
	sent     bool              // the server may have acted on the request
	stale    bool              // the session may be unknown to the server
	login    bool              // it was turned away for want of a login
	status   int               // of the HTTP response to the request
	response *jsonrpc.Response // nil if none came
}

// declined reports whether the server answered that it will not do this.
func (o outcome) declined() bool {
	return o.status == http.StatusBadRequest || o.response != nil && o.response.Error != nil
}

type exchangeKey struct{}

func (x *exchange) attach(ctx context.Context) context.Context {
	x.request = ctx
	return context.WithValue(ctx, exchangeKey{}, x)
}

// exchangeOf returns nil for a request that nobody watches. That includes the
// notice of a cancellation, which inherits the values of the cancelled context.
func exchangeOf(ctx context.Context) *exchange {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok && x.request.Err() == nil {
		return x
	}
	return nil
}

// note changes the outcome. It does nothing to a nil exchange.
func (x *exchange) note(change func(*outcome)) {
	if x != nil {
		x.mu.Lock()
		defer x.mu.Unlock()
		change(&x.seen)
	}
}

func (x *exchange) outcome() outcome {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.seen
}
