package ports

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const (
	maxBody         = 16 << 30
	maxAnswerHeader = 1 << 20
	// answerTime is how long a port may take to begin its answer.
	answerTime = 10 * time.Minute
)

// target is where a request goes. Its context carries it to the dialer.
type target struct {
	sandbox *fleet.Live
	port    int
}

type targetKey struct{}

// newTransport reuses no connection, so none can lead to another request's sandbox.
func newTransport() *http.Transport {
	return &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxAnswerHeader, ResponseHeaderTimeout: answerTime,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			to := ctx.Value(targetKey{}).(target)
			ctx, cancel := context.WithTimeout(ctx, route.Patience)
			defer cancel()
			conn, err := to.sandbox.Dial(ctx, to.port)
			if err != nil && strings.HasSuffix(err.Error(), "connection refused") {
				return nil, api.Failed.Errorf("nothing listens on port %d of the sandbox", to.port)
			} else if err != nil {
				return nil, api.Failed.Errorf("port %d of the sandbox cannot be reached: %v", to.port, err)
			}
			return conn, nil
		},
	}
}

// quiet takes the proxy's complaints, which would quote a guest in the server's log.
var quiet = log.New(io.Discard, "", 0)

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, to target) (err error) {
	if r.Method == http.MethodConnect {
		return api.Invalid.Errorf("a port takes HTTP requests and WebSockets, not CONNECT")
	} else if r.ContentLength > maxBody {
		return &http.MaxBytesError{Limit: maxBody}
	}
	// A port may answer while it reads. The connection may then be left with a part of the body.
	_ = http.NewResponseController(w).EnableFullDuplex() // Only a recorder refuses.
	answering := func() {
		if r.ContentLength != 0 && r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close")
		}
	}
	body := route.Lend(route.LimitBody(w, r, maxBody))
	defer func() {
		if fault := body.End(); err != nil {
			err = cmp.Or(fault, err)
		}
	}()
	r = r.WithContext(context.WithValue(r.Context(), targetKey{}, to))
	r.Body = io.NopCloser(body)
	proxy := httputil.ReverseProxy{
		Transport: p.transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Scheme, pr.Out.URL.Host, pr.Out.URL.RawQuery = "http", "localhost:"+strconv.Itoa(to.port), r.URL.RawQuery
			pr.Out.Header.Set("X-Forwarded-Host", r.Host)
			pr.Out.Header.Set("X-Forwarded-Proto", p.base.Scheme)
		},
		ModifyResponse: func(res *http.Response) error {
			if res.StatusCode < http.StatusContinue {
				return fmt.Errorf("there is no status %d", res.StatusCode)
			}
			answering()
			confine(res.Header)
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) {
			answering()
			if err = failure; route.Classify(err).Code == api.Internal.Name {
				err = api.Failed.Errorf("port %d of the sandbox gave no HTTP answer: %.200v", to.port, failure)
			}
		},
	}
	proxy.ServeHTTP(w, r)
	return err
}

// confine keeps an answer from acting beyond its own origin.
func confine(h http.Header) {
	if h.Get("Referrer-Policy") == "" { // The origin holds the token.
		h.Set("Referrer-Policy", "same-origin")
	}
	for name := range h {
		// These speak to the whole domain, or to a proxy in front of the server.
		if name == "Clear-Site-Data" || name == "Alt-Svc" || name == "X-Sendfile" || strings.HasPrefix(name, "X-Accel-") {
			delete(h, name)
		}
	}
	for i, cookie := range h["Set-Cookie"] {
		parts := strings.Split(cookie, ";")
		kept := parts[:1]
		for _, part := range parts[1:] {
			if name, _, _ := strings.Cut(part, "="); !strings.EqualFold(strings.TrimSpace(name), "domain") {
				kept = append(kept, part)
			}
		}
		h["Set-Cookie"][i] = strings.Join(kept, ";")
	}
}
