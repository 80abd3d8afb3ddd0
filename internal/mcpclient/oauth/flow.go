package oauth

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
)

const (
	flowLife = time.Hour
	maxURL   = 4096
	// Patience is how long [Account.LogIn] waits for the person.
	Patience = 10 * time.Minute
)

// pending is a login that has begun. It is stored, so that its URL still works
// when another process takes the run up.
type pending struct {
	URL         string    `json:"url"`
	Address     string    `json:"address"` // of the listener
	State       string    `json:"state"`
	Verifier    string    `json:"verifier"`
	Issuer      string    `json:"issuer"`
	NamesIssuer bool      `json:"namesIssuer"` // the redirect must have iss
	Client      client    `json:"client"`
	Expires     time.Time `json:"expires"`
}

func (p pending) redirect() string { return "http://" + p.Address + "/callback" }

func (p pending) config() *oauth2.Config {
	return &oauth2.Config{
		ClientID: p.Client.ID, ClientSecret: p.Client.Secret, RedirectURL: p.redirect(),
		Endpoint: oauth2.Endpoint{TokenURL: p.Client.TokenURL, AuthStyle: p.Client.style()},
	}
}

// fresh leaves the person time to finish.
func (p pending) fresh() bool { return time.Until(p.Expires) > Patience }

// flow is a pending login with its listener.
type flow struct {
	pending
	account *Account
	once    sync.Once
	life    context.Context // its cause says why no token came
	end     context.CancelCauseFunc
}

func (a *Account) pendingRecord() Record { return a.records(a.key + ".pending") }

// URL returns where the person logs in, and listens on loopback for the redirect.
func (a *Account) URL(ctx context.Context) (string, error) {
	f, err := a.begin(ctx)
	if err != nil {
		return "", err
	}
	return f.URL, nil
}

// LogIn returns nil once there is a token, from this process or another. If there
// is none yet it first calls show with the login URL.
func (a *Account) LogIn(ctx context.Context, show func(url string) error) error {
	if a.LoggedIn() {
		return nil
	}
	f, err := a.begin(ctx)
	if err == nil {
		err = show(f.URL)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, fmt.Errorf("nobody logged in within %v", Patience))
	defer cancel()
	for !a.LoggedIn() {
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-f.life.Done():
			err = context.Cause(f.life)
		case <-time.After(250 * time.Millisecond):
		}
	}
	return nil
}

// Close stops listening. A pending login stays stored.
func (a *Account) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed = true; a.flow != nil {
		a.flow.end(nil)
	}
}

func (a *Account) begin(ctx context.Context) (*flow, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, net.ErrClosed
	}
	if f := a.flow; f != nil && f.life.Err() == nil && f.fresh() {
		return f, nil
	}
	listener, p, err := a.listen(ctx)
	if err != nil {
		return nil, err
	}
	f := &flow{pending: p, account: a}
	f.life, f.end = context.WithCancelCause(context.Background())
	server := &http.Server{Handler: f, ReadTimeout: requestTimeout, MaxHeaderBytes: 64 << 10}
	go server.Serve(listener) //nolint:errcheck // it ends by Shutdown
	expiry := time.AfterFunc(time.Until(p.Expires), func() { f.end(errors.New("the login URL has expired")) })
	context.AfterFunc(f.life, func() {
		expiry.Stop()
		_ = server.Shutdown(context.Background()) // it lets the last page be sent
	})
	a.flow = f
	return f, nil
}

// listen takes up the stored login if its port is free, and otherwise begins one.
func (a *Account) listen(ctx context.Context) (listener net.Listener, p pending, err error) {
	if a.pendingRecord().Read(&p) == nil && p.fresh() {
		if listener, err = net.Listen("tcp", p.Address); err == nil {
			return listener, p, nil
		}
	}
	if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, p, err
	}
	if p, err = a.prepare(ctx, a.challenges, listener.Addr().String()); err == nil {
		err = a.pendingRecord().Write(p)
	}
	if err != nil {
		_ = listener.Close()
	}
	return listener, p, err
}

// ServeHTTP takes the redirect. A request without the state changes nothing.
func (f *flow) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	status, text := http.StatusBadRequest, "This is not the login that Paddock waits for."
	if r.URL.Path == "/callback" && subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(f.State)) == 1 {
		f.once.Do(func() {
			f.account.pendingRecord().Remove()
			err := f.redeem(r.Context(), query)
			if err != nil {
				text = "The login failed: " + err.Error() + "."
			} else {
				status, text = http.StatusOK, "Paddock is logged in. You can close this page."
			}
			f.end(err)
		})
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, text, status) // as plain text, whatever the status
}

func (f *flow) redeem(ctx context.Context, query url.Values) error {
	if issuer := query.Get("iss"); issuer != f.Issuer && (issuer != "" || f.NamesIssuer) {
		return errors.New("the redirect is from another authorization server")
	}
	if query.Get("code") == "" {
		return fmt.Errorf("the authorization server answered %.60q", query.Get("error"))
	}
	ctx, cancel := tokenContext(ctx)
	defer cancel()
	token, err := f.config().Exchange(ctx, query.Get("code"), oauth2.VerifierOption(f.Verifier), oauth2.SetAuthURLParam("resource", f.Client.Resource))
	if err != nil {
		return errors.New("the authorization server gave no token for its code")
	}
	f.account.tokens.Lock()
	defer f.account.tokens.Unlock()
	return f.account.save(f.Client, token)
}
