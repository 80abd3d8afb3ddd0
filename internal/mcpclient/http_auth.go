package mcpclient

import (
	"context"
	"errors"
	"net/http"
	"strings"
)

// ErrLogin matches the error of a server that turned a request away, unread,
// until a person logs in.
var ErrLogin = errors.New("it needs a login")

// Authorizer holds the bearer token of one server. An empty token is none.
type Authorizer interface {
	// Token returns the token to send.
	Token(ctx context.Context) string
	// Renew returns a token in place of one that the server has refused. An error
	// means that there may be one later, without a login.
	Renew(ctx context.Context, refused string) (string, error)
	// LockedOut says that only a login can help. The challenges are the values of
	// the server's WWW-Authenticate header.
	LockedOut(refused string, challenges []string)
}

func (s ServerConfig) hasHeader(name string) bool {
	for key := range s.Headers {
		if strings.EqualFold(key, name) {
			return true
		}
	}
	return false
}

// RoundTrip repeats a request only after a 401, which says that it had no effect.
func (l *httpLink) RoundTrip(req *http.Request) (*http.Response, error) {
	if l.authorizer == nil {
		return l.send(req, "")
	}
	ctx := req.Context()
	x, token := exchangeOf(ctx), l.authorizer.Token(ctx)
	for renewed := false; ; renewed = true {
		resp, err := l.send(req, token)
		// A GET resumes the stream of a call that the server has taken.
		if err != nil || resp.StatusCode != http.StatusUnauthorized || req.Method != http.MethodPost {
			return resp, err
		}
		resp.Body.Close()
		x.note(func(o *outcome) { *o = outcome{} })
		var next string
		if !renewed && req.GetBody != nil {
			if next, err = l.authorizer.Renew(ctx, token); err != nil {
				return nil, err
			}
		}
		if next == "" {
			l.authorizer.LockedOut(token, resp.Header.Values("WWW-Authenticate"))
			l.lockedOut.Store(true)
			x.note(func(o *outcome) { o.login = true })
			return nil, ErrLogin
		}
		req, token = req.Clone(ctx), next
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
}
