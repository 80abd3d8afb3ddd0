package e2b

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/egress/template"
)

const (
	// maxReply bounds an answer, or a message of a stream.
	maxReply   = 4 << 20
	maxMessage = 500
	// patience is the time for a control call, and the longest silence of a stream.
	patience   = 2 * time.Minute
	daemonPort = "49983"
)

// client knows where requests go. It trusts no answer.
type client struct {
	http                    *http.Client
	key                     string
	api, sandboxURL, domain string
}

func newClient(c Config, domain string) (_ *client, err error) {
	if c.APIKey == "" {
		return nil, errors.New("E2B needs a key: set E2B_API_KEY")
	} else if !httpguts.ValidHeaderFieldValue(c.APIKey) {
		return nil, errors.New("the key for E2B holds a line end or another control character")
	}
	cl := &client{key: c.APIKey, domain: domain, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: proxyForTLS, DialContext: (&net.Dialer{Timeout: 30 * time.Second}).DialContext, TLSHandshakeTimeout: 30 * time.Second,
			ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			DisableCompression: true, MaxResponseHeaderBytes: 64 << 10, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second,
		},
	}}
	if cl.api, err = baseURL("E2B's API", c.APIURL); err == nil && c.SandboxURL != "" {
		cl.sandboxURL, err = baseURL("E2B's sandboxes", c.SandboxURL)
	}
	return cl, err
}

// proxyForTLS shows a proxy nothing in clear.
func proxyForTLS(r *http.Request) (*url.URL, error) {
	if r.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}

func baseURL(of, text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#") || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("the address of %s must be a URL such as https://e2b.example.com, with no user and no query", of)
	}
	if addr, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !addr.IsLoopback() && u.Hostname() != "localhost" {
		return "", fmt.Errorf("the address of %s is %s, and credentials would go there in clear: use https, or loopback", of, u)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// daemonURL returns where a sandbox's own calls go.
func (c *client) daemonURL(s e2bwire.Sandbox) (string, error) {
	if c.sandboxURL != "" {
		return c.sandboxURL, nil
	} else if s.Domain == "" {
		s.Domain = c.domain
	}
	host, err := hostname.Parse(daemonPort + "-" + s.SandboxID + "." + s.Domain)
	if err != nil || strings.Contains(s.Domain, "*") {
		return "", fmt.Errorf("E2B gave the domain %.100q, which is none", s.Domain)
	}
	return "https://" + host.String(), nil
}

// refusal is an answer that says no. Only that of an RPC has a code.
type refusal struct {
	status        int
	code, message string
}

func (r *refusal) Error() string {
	if r.status == http.StatusOK {
		return "E2B answered: " + r.message
	}
	return strings.TrimSuffix(fmt.Sprintf("E2B answered with status %d: %s", r.status, r.message), ": ")
}

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// printable makes another's text fit for an error, without the secrets that it may quote.
func printable(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, template.Redacted)
		}
	}
	return fmt.Sprintf("%.*s", maxMessage, strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.TrimSpace(text)))
}

// send returns the body of a success. It waits out status 429 a few times, since such
// a request has done nothing.
func (c *client) send(r *http.Request, secrets ...string) (io.ReadCloser, error) {
	for wait := 250 * time.Millisecond; ; wait *= 2 {
		res, err := c.http.Do(r)
		if err != nil {
			return nil, err
		} else if res.StatusCode/100 == 2 {
			return res.Body, nil
		}
		var said struct {
			Code    any
			Message string
		}
		_ = decode(res.Body, &said) // The status will do.
		code, _ := said.Code.(string)
		if res.StatusCode != http.StatusTooManyRequests || r.GetBody == nil || wait > 4*time.Second || res.Header.Get("Should-Retry") == "false" {
			return nil, &refusal{res.StatusCode, code, printable(said.Message, append(secrets, c.key)...)}
		}
		select {
		case <-time.After(wait):
		case <-r.Context().Done():
			return nil, context.Cause(r.Context())
		}
		r = r.Clone(r.Context())
		r.Body, _ = r.GetBody() // It is in memory.
	}
}

// decode reads a body and closes it. With a nil into, any content will do.
func decode(body io.ReadCloser, into any) error {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxReply+1))
	switch {
	case err != nil:
		return err
	case len(data) > maxReply:
		return fmt.Errorf("E2B's answer is longer than the limit of %d bytes", maxReply)
	case into != nil && json.Unmarshal(data, into) != nil:
		return errors.New("E2B's answer is not the JSON that its API has")
	}
	return nil
}

// control makes a call to the API. No other request has the key.
func (c *client) control(ctx context.Context, method, path string, in, out any, secrets ...string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var data []byte
	if in != nil {
		if data, err = json.Marshal(in); err != nil {
			return err
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, c.api+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	if r.Header.Set(e2bwire.HeaderKey, c.key); in != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	body, err := c.send(r, secrets...)
	if err != nil {
		return err
	}
	return decode(body, out)
}
