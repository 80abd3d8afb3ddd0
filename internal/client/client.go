// Package client calls a Paddock server's REST API, for the command line.
package client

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
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
)

const (
	// maxAnswer bounds a JSON answer, a line of a stream and a message.
	maxAnswer = 1 << 30
	// A request that the server turns away for its rate is sent again, for up to 30 s.
	maxRetries, retryPause = 120, 250 * time.Millisecond
)

// ErrCleartext is the error for an address at which the key would cross a network in clear.
var ErrCleartext = errors.New("the key would be sent in clear")

// Client is safe for concurrent use. The server's refusals are of type [*api.Error].
type Client struct {
	base, key string
	http      *http.Client
}

// New makes no request. Unless cleartext is set, an http address must be of loopback.
func New(address, key string, cleartext bool) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(address, "?#") {
		return nil, errors.New("give a URL such as https://paddock.example.com, with no user, password or query")
	}
	transport, err := Transport(u, cleartext)
	if err != nil {
		return nil, err
	}
	return &Client{strings.TrimRight(u.String(), "/"), key, &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Transport is for requests to u that carry a key. Unless cleartext is set, http reaches only loopback.
func Transport(u *url.URL, cleartext bool) (*http.Transport, error) {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSHandshakeTimeout: 30 * time.Second, IdleConnTimeout: 20 * time.Second}
	if u.Scheme == "http" && !cleartext {
		if addr, _ := netip.ParseAddr(u.Hostname()); !addr.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost") {
			return nil, fmt.Errorf("%w to %s", ErrCleartext, u.Host)
		}
		transport.Proxy, dialer.Control = nil, onlyLoopback
	}
	return transport, nil
}

// onlyLoopback does not take a resolver's word for what localhost is.
func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if to, _ := netip.ParseAddrPort(address); !to.Addr().IsLoopback() {
		return fmt.Errorf("%w to %s", ErrCleartext, address)
	}
	return nil
}

// Is reports whether err is the server's answer with that code.
func Is(err error, code api.Code) bool {
	e, ok := errors.AsType[*api.Error](err)
	return ok && e.Code == code.Name
}

// at makes a path of names, each of which stays one segment.
func at(names ...any) string {
	var path strings.Builder
	for _, name := range names {
		path.WriteString("/" + strings.ReplaceAll(url.PathEscape(fmt.Sprint(name)), ".", "%2E"))
	}
	return "/v1" + path.String()
}

// query takes pairs of names and values, and leaves out those that are empty or false.
func query(pairs ...any) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if value := pairs[i+1]; value != "" && value != false {
			values.Set(pairs[i].(string), fmt.Sprint(value))
		}
	}
	return strings.TrimSuffix("?"+values.Encode(), "?")
}

func marshal(v any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return data.Bytes(), err
}

// open returns the body of a successful answer. In is nil, a reader of a tarball, or a value for JSON.
func (c *Client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	for try := 0; ; try++ {
		req, err := c.request(ctx, method, path, in)
		if err != nil {
			return nil, err
		}
		res, err := c.http.Do(req)
		if err != nil {
			return nil, c.unreached(ctx, err)
		} else if res.StatusCode/100 == 2 {
			return res.Body, nil
		}
		err = refusal(res)
		res.Body.Close()
		if _, spent := in.(io.Reader); spent || try == maxRetries || !Is(err, api.RateLimited) {
			return nil, err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
}

func (c *Client) request(ctx context.Context, method, path string, in any) (*http.Request, error) {
	header := c.header()
	body, raw := in.(io.Reader)
	if raw {
		header.Set("Content-Type", "application/x-tar")
	} else if in != nil {
		data, err := marshal(in)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(data)
		header.Set("Content-Type", "application/json")
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err == nil {
		req.Header = header
	}
	return req, err
}

func (c *Client) header() http.Header { return http.Header{"Authorization": {"Bearer " + c.key}} }

func (c *Client) unreached(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	} else if own, ok := errors.AsType[sourceError](err); ok {
		return own.error
	} else if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("no answer from the server at %s: %w", c.base, err)
}

func refusal(res *http.Response) error {
	if res.StatusCode/100 == 3 {
		return fmt.Errorf("the server redirects to %.200q, and the key follows no redirect", res.Header.Get("Location"))
	}
	e := &api.Error{Status: res.StatusCode}
	if json.NewDecoder(io.LimitReader(res.Body, 1<<20)).Decode(e) != nil || e.Code == "" {
		return fmt.Errorf("the answer is %.100s, and is not from a Paddock server", res.Status)
	}
	return e
}

// call makes a request whose answer is JSON.
func call[Out any](ctx context.Context, c *Client, method, path string, in any) (out Out, err error) {
	body, err := c.open(ctx, method, path, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxAnswer))
	if err == nil {
		err = json.Unmarshal(data, &out)
	}
	if err != nil {
		return out, fmt.Errorf("the server's answer cannot be read: %w", err)
	}
	return out, nil
}

// copyTo makes a request whose answer goes to w.
func (c *Client) copyTo(ctx context.Context, w io.Writer, method, path string, in any) error {
	body, err := c.open(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err = io.Copy(w, body); errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the server's answer was cut short: %w", err)
	}
	return err
}

func (c *Client) do(ctx context.Context, method, path string, in any) error {
	return c.copyTo(ctx, io.Discard, method, path, in)
}

// list returns every page.
func list[T any](ctx context.Context, c *Client, path string, params ...any) ([]T, error) {
	all := []T{}
	for cursor := ""; ; {
		page, err := call[api.List[T]](ctx, c, http.MethodGet, path+query(append(params, "cursor", cursor)...), nil)
		if all, cursor = append(all, page.Items...), page.Next; err != nil || cursor == "" {
			return all, err
		}
	}
}

// source marks the errors of a body, which are not the server's.
type source struct{ io.Reader }

type sourceError struct{ error }

func (s source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = sourceError{err}
	}
	return n, err
}
