// Package telemetry gives the server its metrics, its traces and its log of requests.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// noRoute stands for the route of a request that had none, such as one for a sandbox's port.
const noRoute = "other"

// Telemetry is safe for concurrent use.
type Telemetry struct {
	logger  *slog.Logger
	metrics *metrics
	traces  *traces // nil if they go nowhere
}

// New returns one that must be closed. The environment says where traces go.
func New(ctx context.Context, logger *slog.Logger) (*Telemetry, error) {
	traces, err := newTraces(ctx, logger)
	if err != nil {
		return nil, err
	}
	return &Telemetry{logger, newMetrics(), traces}, nil
}

// outcome is what is known of a request once it has been answered.
type outcome struct {
	*route.Writer
	route  string
	status int
	took   time.Duration
	stack  []byte // of a panic
}

// Around observes every request, and turns a panic into a failure of that request. It
// passes on a [*route.Writer]. A [http.ServeMux] notes the route in the request that it
// is given, so nothing between the two may copy the request.
func (t *Telemetry) Around(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o, start := outcome{Writer: route.Track(w)}, time.Now()
		if t.traces != nil {
			r = t.traces.begin(r)
		}
		t.metrics.open.Inc()
		defer func() {
			abort := o.recovered(recover())
			o.route, o.status, o.took = routeOf(r), cmp.Or(o.Status, http.StatusOK), time.Since(start)
			if abort && o.Status == 0 {
				o.status = http.StatusInternalServerError
			}
			t.metrics.open.Dec()
			t.metrics.count(o)
			t.log(r, o)
			if t.traces != nil {
				t.traces.end(r, o)
			}
			if abort {
				panic(http.ErrAbortHandler)
			}
		}()
		next.ServeHTTP(o.Writer, r)
	})
}

// recovered answers for a handler that panicked, or reports that the connection must be broken.
func (o *outcome) recovered(cause any) (abort bool) {
	switch cause {
	case nil:
		return false
	case http.ErrAbortHandler:
		o.Err = cmp.Or(o.Err, http.ErrAbortHandler)
		return true
	}
	o.Err, o.stack = fmt.Errorf("panic: %v", cause), debug.Stack()
	if o.Status != 0 {
		return true
	}
	o.Header().Del("Content-Disposition")
	o.Header().Del("Content-Encoding")
	_ = route.WriteJSON(o.Writer, http.StatusInternalServerError, route.Classify(o.Err)) // An Error always encodes.
	return false
}

// routeOf returns one of a fixed few texts. When ServeMux redirects CONNECT, its Pattern is the client's path.
func routeOf(r *http.Request) string {
	if r.Pattern == "" || r.Method == http.MethodConnect {
		return noRoute
	}
	return r.Pattern
}

// methodOf returns one of a fixed few texts too, and OpenTelemetry's word for the rest.
func methodOf(r *http.Request) string {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
		http.MethodOptions, http.MethodConnect, http.MethodTrace:
		return r.Method
	}
	return "_OTHER"
}

// Close sends the traces that are left. A collector's failure is only logged.
func (t *Telemetry) Close() error {
	if t.traces != nil {
		t.traces.close()
	}
	return nil
}
