package replica

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	hopsHeader = "Paddock-Hops"
	// maxHops allows for a sandbox that moves while a request follows it.
	maxHops = 3
	// sessionHeader names an MCP session. Its value gets the id of the replica that has it.
	sessionHeader = "Mcp-Session-Id"
	// holdFor is how long, beyond a lease, a request waits for a replica that is stopping or dead.
	holdFor    = time.Minute
	retryEvery = 200 * time.Millisecond
)

// attempt is a try at serving a request here. It is also the answer's writer, which
// drops what the handler says once the request is known to be another's.
type attempt struct {
	http.ResponseWriter
	self      string
	elsewhere atomic.Pointer[string]
	answering atomic.Bool
}

type attemptKey struct{}

// Elsewhere has the request that ctx belongs to passed on to another replica, if its
// handler has done nothing but fail with the error that is returned.
func Elsewhere(ctx context.Context, id string) error {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok && !a.answering.Load() {
		a.elsewhere.Store(&id)
	}
	return api.Conflict.Errorf("another replica has the sandbox: try again")
}

func (a *attempt) dropped() bool {
	if a.elsewhere.Load() != nil {
		return true
	}
	if session := a.Header().Get(sessionHeader); !a.answering.Swap(true) && session != "" && a.self != "" {
		a.Header().Set(sessionHeader, a.self+"."+session)
	}
	return false
}

func (a *attempt) WriteHeader(status int) {
	if !a.dropped() {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *attempt) Write(p []byte) (int, error) {
	if a.dropped() {
		return len(p), nil
	}
	return a.ResponseWriter.Write(p)
}

// FlushError is for [http.ResponseController].
func (a *attempt) FlushError() error {
	if a.dropped() {
		return nil
	}
	return http.NewResponseController(a.ResponseWriter).Flush()
}

// Unwrap is for [http.ResponseController].
func (a *attempt) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// Around serves each request with next, or else passes it on: see [Elsewhere]. If the
// other replica does not answer, it tries again until one of them can serve it.
func (s *Self) Around(next http.Handler) http.Handler {
	if s.ID == "" {
		return next
	}
	return http.HandlerFunc(func(plain http.ResponseWriter, r *http.Request) {
		w, body, deadline := route.Track(plain), &replay{source: r.Body}, time.Now().Add(s.c.Lease+holdFor)
		for {
			holder := s.try(next, w, r, body)
			if holder == "" {
				return
			}
			again, err := s.forward(w, r, body, holder)
			if err == nil {
				return
			} else if holder == sessionHolder(r) && errors.Is(err, state.ErrNoRows) {
				route.Fail(w, r, api.NotFound.Errorf("the session ended with its replica"))
				return
			} else if !again || time.Now().After(deadline) || r.Context().Err() != nil {
				route.Fail(w, r, errors.Join(api.Unavailable.Errorf("the replica that has the sandbox or the session does not answer"), err))
				return
			}
			time.Sleep(retryEvery)
		}
	})
}

func isMCP(r *http.Request) bool { return r.URL.Path == "/v1/mcp" }

func sessionHolder(r *http.Request) string {
	if holder, _, ok := strings.Cut(r.Header.Get(sessionHeader), "."); ok && isMCP(r) && len(holder) == 16 && strings.Trim(holder, "0123456789abcdef") == "" {
		return holder
	}
	return ""
}

// try returns the replica that must serve the request, or nothing if this one has.
func (s *Self) try(next http.Handler, w *route.Writer, r *http.Request, body *replay) (holder string) {
	a := &attempt{ResponseWriter: w.ResponseWriter}
	local := r.Clone(context.WithValue(r.Context(), attemptKey{}, a))
	if holder := sessionHolder(r); holder == s.ID {
		local.Header.Set(sessionHeader, strings.TrimPrefix(r.Header.Get(sessionHeader), s.ID+"."))
	} else if holder != "" {
		return holder
	}
	if isMCP(r) {
		a.self = s.ID
	}
	local.Body, w.ResponseWriter = body.reader(), a
	defer func() { r.Pattern, w.ResponseWriter = local.Pattern, a.ResponseWriter }()
	header := maps.Clone(w.Header())
	next.ServeHTTP(w, local)
	if a.elsewhere.Load() == nil {
		return ""
	}
	clear(w.Header())
	maps.Copy(w.Header(), header)
	w.Status, w.Err = 0, nil
	return *a.elsewhere.Load()
}

// forward has answered unless it returns an error. Then again says that the request can be repeated.
func (s *Self) forward(w *route.Writer, r *http.Request, body *replay, holder string) (again bool, err error) {
	hops, _ := strconv.Atoi(r.Header.Get(hopsHeader)) // A caller that sets it harms only itself.
	if hops = max(hops, 0); hops >= maxHops || body.overrun() {
		return false, errors.New("the request cannot be passed on any further")
	}
	var address string
	if err := s.state.Get(r.Context(), []any{&address}, `SELECT address FROM paddock_replicas WHERE id = $1`, holder); err != nil {
		return true, err
	}
	var sent atomic.Bool
	content := body.reader()
	out := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{WroteHeaders: func() {
		if r.Method != http.MethodGet || content != http.NoBody {
			sent.Store(true)
			body.Limit(math.MaxInt64)
		}
	}}))
	if out.Body = content; content != http.NoBody {
		out.Body = route.LimitBody(w, &http.Request{Body: io.NopCloser(content)}, math.MaxInt64)
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // The other may answer before it has read all.
	proxy := httputil.ReverseProxy{
		Transport: s.transport, FlushInterval: -1,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "https", address, p.In.URL.RawQuery
			p.Out.Header.Set(hopsHeader, strconv.Itoa(hops+1))
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) {
			err = cmp.Or(failure, io.ErrUnexpectedEOF)
		},
	}
	proxy.ServeHTTP(w, out)
	return !sent.Load(), err
}
