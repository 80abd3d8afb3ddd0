package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// httpLink is the [link] to a streamable HTTP server. It watches requests as an
// [http.RoundTripper], because a wrapper around the SDK's connection would hide
// the unexported hook by which that learns the protocol version.
type httpLink struct {
	config   ServerConfig
	endpoint *url.URL
	base     *http.Transport
	life     context.Context
	end      context.CancelFunc

	authorizer Authorizer  // may be nil
	lockedOut  atomic.Bool // a request has failed for want of a login
}

func newHTTPLink(name string, config ServerConfig, options Options) (*httpLink, error) {
	endpoint, err := url.Parse(config.URL)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New(`"url" must be an http:// or https:// address`)
	}
	l := &httpLink{config: config, endpoint: endpoint, base: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: 32, IdleConnTimeout: idleTimeout,
	}}
	if options.Authorize != nil && endpoint.User == nil && !config.hasHeader("Authorization") {
		l.authorizer = options.Authorize(name, endpoint)
	}
	l.life, l.end = context.WithCancel(context.Background())
	return l, nil
}

// idleTimeout is below the 5 seconds after which Node and uvicorn close an idle
// connection: a call that crossed that closing would have an unknown outcome.
const idleTimeout = 4 * time.Second

// Connect makes the link an [mcp.Transport]. Without an OAuthHandler the SDK
// posts each message once: it resumes a broken stream by GET.
func (l *httpLink) Connect(ctx context.Context) (mcp.Connection, error) {
	transport := &mcp.StreamableClientTransport{
		Endpoint:             l.config.URL,
		HTTPClient:           &http.Client{Transport: l, CheckRedirect: l.checkRedirect},
		MaxRetries:           2,
		MaxEventSize:         MaxMessageBytes,
		DisableStandaloneSSE: true,
	}
	return transport.Connect(ctx)
}

// checkRedirect keeps every request, and so the headers, at the configured origin.
func (l *httpLink) checkRedirect(req *http.Request, via []*http.Request) error {
	switch {
	case origin(req.URL) != origin(l.endpoint):
		return errors.New(`it redirects to another origin, which is not followed: put the final address in "url"`)
	case req.Method != via[0].Method || len(via) > 5:
		return http.ErrUseLastResponse
	}
	return nil
}

func origin(u *url.URL) [3]string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port)}
}

// send makes one request, with token as its bearer token unless that is empty.
func (l *httpLink) send(req *http.Request, token string) (*http.Response, error) {
	x, post := exchangeOf(req.Context()), req.Method == http.MethodPost
	ctx, cancel := context.WithCancel(req.Context())
	detach := context.AfterFunc(l.life, cancel)
	release := func() { detach(); cancel() }

	if post {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn: func(httptrace.GotConnInfo) { x.note(func(o *outcome) { o.sent = true }) },
		})
	}
	req = req.Clone(ctx)
	req.GetBody = nil // with it, net/http may post again, as under an Idempotency-Key header
	for name, value := range l.config.Headers {
		if req.Header.Get(name) == "" { // the protocol's own headers stand
			req.Header.Set(name, value)
		}
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := l.base.RoundTrip(req)
	if err != nil {
		release()
		return nil, err
	}
	if post {
		inSession := req.Header.Get("Mcp-Session-Id") != ""
		x.note(func(o *outcome) {
			o.status = resp.StatusCode
			// By MCP, 404 turns away a request whose session is gone. Many servers
			// say 400 instead, but that promises nothing about the request.
			gone := inSession && o.status == http.StatusNotFound
			o.sent = !gone
			o.stale = gone || inSession && o.status == http.StatusBadRequest
		})
	}
	resp.Body = watchBody(resp, x, release)
	return resp, nil
}

func (l *httpLink) stop() {
	l.end()
	l.base.CloseIdleConnections()
}

// explain leaves out the URL, which may hold a key.
func (l *httpLink) explain(err error) error {
	if l.lockedOut.Load() {
		return ErrLogin
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return &retold{fmt.Sprint(failed.Err), err}
	}
	return err
}
