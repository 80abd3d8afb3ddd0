package mcpserver

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// MaxBody bounds a request, in bytes.
	MaxBody = 4 << 20
	// SessionIdle is how long an unused session lasts.
	SessionIdle = 24 * time.Hour
	maxSessions = 100
)

// Listener is an address at which it is safe to serve.
type Listener struct {
	listener net.Listener
	key      string
	loopback bool
}

// Listen refuses any address but loopback, unless there is a key. A key must
// come with every request as a bearer token.
func Listen(address, key string) (*Listener, error) {
	if address == "" {
		return nil, errors.New("give an address such as 127.0.0.1:8931")
	}
	tcp, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !tcp.IP.IsLoopback() && key == "" {
		return nil, errors.New("an address other than loopback needs PADDOCK_API_KEY, which clients send as a bearer token")
	}
	listener, err := net.ListenTCP("tcp", tcp)
	if err != nil {
		return nil, err
	}
	return &Listener{listener, key, tcp.IP.IsLoopback()}, nil
}

// URL returns the address for clients.
func (l *Listener) URL() string { return "http://" + l.listener.Addr().String() + "/mcp" }

// Handler returns streamable HTTP for clients that the caller has admitted. Sessions are
// its own, and end with the server's context or to make room for a newer one.
func (s *Server) Handler() http.Handler {
	handler := s.streamable(false)
	context.AfterFunc(s.life, func() { s.closeSessions(0) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r)
		if r.Header.Get("Mcp-Session-Id") == "" {
			s.closeSessions(maxSessions)
		}
	})
}

// closeSessions keeps the newest.
func (s *Server) closeSessions(keep int) {
	sessions := slices.Collect(s.mcp.Sessions())
	for _, session := range sessions[:max(0, len(sessions)-keep)] {
		go session.Close() //nolint:errcheck // It waits for the session's calls.
	}
}

// streamable can have the SDK refuse a foreign Host, and so DNS rebinding. Elsewhere a key does.
func (s *Server) streamable(checkHost bool) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.mcp }, &mcp.StreamableHTTPOptions{
		MaxRequestBodyBytes: MaxBody, SessionTimeout: SessionIdle, DisableLocalhostProtection: !checkHost,
	})
}

// ServeOn serves streamable HTTP until the server's context ends.
func (s *Server) ServeOn(l *Listener) error {
	routes := http.NewServeMux()
	routes.Handle("/mcp", s.streamable(l.loopback))
	server := &http.Server{Handler: l.guard(routes), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(s.life, func() { _ = server.Close() })()
	return server.Serve(l.listener)
}

func (l *Listener) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !sameOrigin(r):
			http.Error(w, "Forbidden: the request comes from another origin", http.StatusForbidden)
		case !l.admits(r):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Unauthorized: send PADDOCK_API_KEY as a bearer token", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func sameOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	u, err := url.Parse(origin)
	return origin == "" || err == nil && u.Host != "" && strings.EqualFold(u.Host, r.Host)
}

func (l *Listener) admits(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(l.key))
	return l.key == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
