// Package oauth logs a person in to MCP servers, by MCP's authorization flow, and
// keeps the tokens in the user's state folder.
//
// No error of this package quotes a token or a token endpoint's response.
package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/paddock-sandbox/paddock/internal/home"
)

// requestTimeout bounds each step that talks to an authorization server.
const requestTimeout = 15 * time.Second

// client is Paddock's registration with an authorization server.
type client struct {
	ID       string `json:"id"`
	Secret   string `json:"secret,omitempty"`
	Basic    bool   `json:"basic,omitempty"` // the secret goes in a header
	TokenURL string `json:"tokenUrl"`
	Resource string `json:"resource"`
}

func (c client) style() oauth2.AuthStyle {
	if c.Basic {
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleInParams
}

// grant is the stored outcome of a login.
type grant struct {
	Server  string    `json:"server"` // Account.key
	Client  client    `json:"client"`
	Access  string    `json:"accessToken"`
	Refresh string    `json:"refreshToken,omitempty"`
	Expiry  time.Time `json:"expiry,omitzero"`
}

// Account is the user's login to one server. Its tokens are read from disk at
// each use, so that all processes share them. It is safe for concurrent use.
type Account struct {
	endpoint *url.URL
	key      string // a hash of the whole URL, which may hold a secret
	records  Records

	tokens sync.Mutex // held through a refresh, as a refresh token may work only once

	mu         sync.Mutex
	challenges []string
	flow       *flow // the login that this process listens for
	closed     bool
}

// Record is a stored JSON value, as [home.Record] is.
type Record interface {
	Read(dst any) error
	Write(v any) error
	Remove()
}

// Records gives the record with a name.
type Records func(name string) Record

// NewAccount returns nil for a server to which a token would travel in the clear.
// Without records, the login is kept in the user's state folder.
func NewAccount(endpoint *url.URL, records Records) *Account {
	if records == nil {
		records = func(name string) Record { return home.Record("logins/" + name) }
	}
	if !secure(endpoint) {
		return nil
	}
	sum := sha256.Sum256([]byte(endpoint.String()))
	return &Account{endpoint: endpoint, key: hex.EncodeToString(sum[:]), records: records}
}

func loopback(u *url.URL) bool {
	ip, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || err == nil && ip.IsLoopback()
}

func secure(u *url.URL) bool {
	return u.Hostname() != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http" && loopback(u))
}

func (a *Account) record() Record { return a.records(a.key) }

// load takes a record that cannot be used for none, which a login replaces.
func (a *Account) load() (g grant) {
	if a.record().Read(&g) != nil || g.Server != a.key {
		return grant{}
	}
	return g
}

func (a *Account) save(c client, token *oauth2.Token) error {
	return a.record().Write(grant{a.key, c, token.AccessToken, token.RefreshToken, token.Expiry})
}

// LoggedIn reports whether there is a token that the server has not refused.
func (a *Account) LoggedIn() bool { return a.load().Access != "" }

// Token returns the access token, refreshed if it has expired.
func (a *Account) Token(ctx context.Context) string {
	g := a.load()
	if !g.Expiry.IsZero() && time.Now().After(g.Expiry) {
		if token, _ := a.Renew(ctx, g.Access); token != "" { // otherwise the server's 401 decides
			return token
		}
	}
	return g.Access
}

// Renew returns a token in place of refused, or none if that takes a login.
func (a *Account) Renew(ctx context.Context, refused string) (string, error) {
	a.tokens.Lock()
	defer a.tokens.Unlock()
	g := a.load()
	if g.Access != refused {
		return g.Access, nil
	}
	if g.Refresh == "" {
		return "", nil
	}
	ctx, cancel := tokenContext(ctx)
	defer cancel()
	// Unlike oauth2.Config, this can send the resource with a refresh.
	request := clientcredentials.Config{
		ClientID: g.Client.ID, ClientSecret: g.Client.Secret, TokenURL: g.Client.TokenURL, AuthStyle: g.Client.style(),
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Refresh}, "resource": {g.Client.Resource}},
	}
	token, err := request.Token(ctx)
	if err == nil {
		return token.AccessToken, a.save(g.Client, token)
	}
	if now := a.load(); now.Access != refused { // another process was first
		return now.Access, nil
	}
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if status := refusal.Response.StatusCode; status < 500 && status != http.StatusTooManyRequests {
			return "", nil
		}
	}
	return "", errors.New("its authorization server is not available to refresh the login")
}

// LockedOut forgets a token that is of no more use, and notes how to get another.
func (a *Account) LockedOut(refused string, challenges []string) {
	a.tokens.Lock()
	if refused != "" && a.load().Access == refused {
		a.record().Remove()
	}
	a.tokens.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.challenges = challenges
}

// direct follows no redirect, which could take a credential elsewhere.
var direct = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// tokenContext outlasts ctx, since an abandoned request may use up its grant.
func tokenContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, direct), requestTimeout)
}
