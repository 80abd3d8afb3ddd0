package manifest

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"
)

// startGitProxy serves an HTTP proxy on loopback until ctx ends, and returns its URL.
// It is how git's connections, redirects included, come to be made by dial. The first
// that cannot be made is given to fail, since git would only report a bad gateway.
func startGitProxy(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error), fail func(error)) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	login := "git:" + rand.Text()
	authorization := []byte("Basic " + base64.StdEncoding.EncodeToString([]byte(login)))
	silent := log.New(io.Discard, "", 0)
	plain := &httputil.ReverseProxy{
		Rewrite:      func(*httputil.ProxyRequest) {},
		Transport:    &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { fail(err) },
		ErrorLog:     silent,
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: silent, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), authorization) != 1 {
			w.Header().Set("Proxy-Authenticate", "Basic")
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method != http.MethodConnect {
			plain.ServeHTTP(w, r)
			return
		}
		upstream, err := dial(ctx, "tcp", r.Host)
		if err != nil {
			fail(err)
			return
		}
		defer func() { _ = upstream.Close() }()
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			fail(err)
			return
		}
		defer func() { _ = client.Close() }()
		// Git notices a tunnel that breaks, and one whose git has ended is closed here.
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(upstream, buffered)
			_ = upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
	})}
	go server.Serve(listener) //nolint:errcheck // it ends with ErrServerClosed
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + login + "@" + listener.Addr().String(), nil
}
