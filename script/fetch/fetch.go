// Package fetch gives programs a fetch function whose requests the host makes.
//
// Use it with a transport that decides what may be reached, such as an
// [github.com/paddock-sandbox/paddock/egress.Gateway]: with Go's default one, a
// program could reach all that the host can.
package fetch

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	whatwg "github.com/nlnwa/whatwg-url/url"
	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/globals"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// Name is that of the host function behind fetch, in calls and interruptions.
const Name = globals.FetchFunction

const maxRedirects = 20

// Config describes a fetch function.
type Config struct {
	// Transport makes each request, and each that a redirect leads to. The program is
	// shown its errors. A request's context is the call's, so the transport may
	// return a [script.Interrupt]. Without a Transport every fetch fails.
	Transport http.RoundTripper
	// MaxBytes bounds the body of a response: 3 MiB by default. Keep it below the
	// run's OutputBytes. The body of a request is bounded by its ArgumentBytes.
	MaxBytes int
}

// Functions returns what gives a program the globals fetch, Headers and Response.
// Add it to the functions of a request, and of every resume. Each fetch is one
// call, so a replay repeats no request.
func Functions(c Config) script.Functions {
	c.MaxBytes = cmp.Or(max(c.MaxBytes, 0), 3<<20)
	return script.Functions{Name: script.Func(func(ctx context.Context, r request) (*reply, error) {
		got, err := c.send(ctx, r)
		if _, worded := errors.AsType[*js.Error](err); err == nil || worded {
			return got, err
		}
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return nil, &failure{&js.Error{Name: "TypeError", Message: "fetch failed: " + err.Error()}, err}
	})}
}

// failure is what the program sees, and the cause for the host.
type failure struct{ shown, cause error }

func (f *failure) Error() string   { return f.shown.Error() }
func (f *failure) Unwrap() []error { return []error{f.shown, f.cause} }

type request struct {
	URL      string      `json:"url"`
	Method   string      `json:"method"`
	Headers  [][2]string `json:"headers"`
	Body     any         `json:"body"` // a string or bytes
	Redirect string      `json:"redirect"`
}

type reply struct {
	Status     int         `json:"status"`
	StatusText string      `json:"statusText"`
	URL        string      `json:"url"`
	Redirected bool        `json:"redirected"`
	Headers    [][2]string `json:"headers"`
	Body       []byte      `json:"body"`
}

func (r request) build(ctx context.Context) (*http.Request, error) {
	// As the program's own URL class reads it.
	parsed, err := whatwg.Parse(r.URL)
	switch {
	case err != nil || parsed.Scheme() != "http" && parsed.Scheme() != "https":
		return nil, fmt.Errorf("%.200q is not a whole URL that starts with http:// or https://", r.URL)
	case parsed.Username() != "" || parsed.Password() != "":
		return nil, errors.New("a URL cannot hold a user or a password")
	case r.Body != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		return nil, fmt.Errorf("a %s request cannot have a body", r.Method)
	case !slices.Contains([]string{"", "follow", "manual", "error"}, r.Redirect):
		return nil, errors.New(`redirect is "follow", "manual" or "error"`)
	}
	body, _ := r.Body.([]byte)
	if text, ok := r.Body.(string); ok {
		body = []byte(text)
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, parsed.Href(true), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Accept": {"*/*"}, "User-Agent": {"paddock"}}
	for _, h := range r.Headers {
		if !httpguts.ValidHeaderFieldName(h[0]) || !httpguts.ValidHeaderFieldValue(h[1]) {
			return nil, fmt.Errorf("the header %.100q has an invalid name or value", h[0])
		}
		req.Header.Set(h[0], h[1])
	}
	for _, ours := range []string{"Accept-Encoding", "Connection", "Content-Length", "Host", "Transfer-Encoding", "Upgrade"} {
		req.Header.Del(ours)
	}
	return req, nil
}

func (c Config) send(ctx context.Context, r request) (*reply, error) {
	if c.Transport == nil {
		return nil, errors.New("the host has given no transport")
	}
	req, err := r.build(ctx)
	if err != nil {
		return nil, err
	}
	got := &reply{URL: req.URL.String()}
	client := http.Client{Transport: c.Transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case r.Redirect == "manual":
			return http.ErrUseLastResponse
		case r.Redirect == "error":
			return errors.New(`the reply is a redirect, and redirect is "error"`)
		case len(via) > maxRedirects:
			return fmt.Errorf("more than %d redirects", maxRedirects)
		}
		if req.Header["Referer"] == nil {
			next.Header.Del("Referer") // it would tell the next host the last one's query
		}
		got.URL, got.Redirected = next.URL.String(), true
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	got.Status, got.StatusText = resp.StatusCode, http.StatusText(resp.StatusCode)
	for _, name := range slices.Sorted(maps.Keys(resp.Header)) {
		for _, value := range resp.Header[name] {
			got.Headers = append(got.Headers, [2]string{name, strings.ToValidUTF8(value, "\ufffd")})
		}
	}
	got.Body, err = c.readBody(resp)
	return got, err
}

func (c Config) readBody(resp *http.Response) ([]byte, error) {
	var body io.Reader = resp.Body
	if strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") { // some servers send it unasked
		var err error
		if body, err = gzip.NewReader(body); errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	data, err := io.ReadAll(io.LimitReader(body, int64(c.MaxBytes)+1))
	if len(data) > c.MaxBytes {
		return nil, fmt.Errorf("the response is larger than the limit of %d bytes", c.MaxBytes)
	}
	return data, err
}
