// Package modelwire is what the providers of models share: the checks of their settings,
// the HTTP exchange under their SDKs, the meaning of errors, and the stored form of
// reasoning. It imports no SDK.
package modelwire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The providers' own addresses.
const (
	OpenAIURL    = "https://api.openai.com/v1"
	AnthropicURL = "https://api.anthropic.com"
)

const (
	maxSetting = 8 << 10  // a model's name, a URL or a key
	maxExtra   = 64 << 10 // in all, as JSON
	maxFailure = 64 << 10
)

var (
	fieldName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	// reserved fields would change the conversation, the form of a reply, or a limit.
	reserved = []string{
		"model", "messages", "input", "instructions", "system", "tools", "stream", "store", "n", "background",
		"conversation", "previous_response_id", "max_tokens", "max_completion_tokens", "max_output_tokens",
	}
	direct = &http.Client{Transport: &http.Transport{
		DialContext:       (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2: true, TLSHandshakeTimeout: 30 * time.Second, IdleConnTimeout: 90 * time.Second, MaxIdleConns: 100,
	}}
)

// Config has the fields of each provider's, which converts to it.
type Config struct {
	Model      string
	BaseURL    string
	APIKey     string
	HTTPClient *http.Client
	Extra      map[string]any
}

// Endpoint is one model at one address. It is safe for concurrent use.
type Endpoint struct {
	Model   string
	BaseURL string

	protocol string
	key      string
	client   http.Client
	extra    map[string]json.RawMessage
}

// New checks cfg. The protocol's name is stored with reasoning, so it must never change.
func New(protocol, defaultURL string, cfg Config) (*Endpoint, error) {
	e := &Endpoint{
		Model: cfg.Model, BaseURL: strings.TrimRight(cmp.Or(cfg.BaseURL, defaultURL), "/"),
		protocol: protocol, key: cfg.APIKey, client: *cmp.Or(cfg.HTTPClient, direct), extra: map[string]json.RawMessage{},
	}
	e.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	// No message quotes the URL or the key: either may hold a secret.
	switch u, err := url.Parse(e.BaseURL); {
	case strings.TrimSpace(e.Model) == "":
		return nil, errors.New("the model has no name")
	case max(len(e.Model), len(e.BaseURL), len(e.key)) > maxSetting:
		return nil, fmt.Errorf("the model's name, base URL and key may have %d bytes each", maxSetting)
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("the model's base URL must be an http:// or https:// URL with a host")
	case u.User != nil || strings.ContainsAny(e.BaseURL, "?#"):
		return nil, errors.New("the model's base URL may have no user, query or fragment")
	case e.key == "" && e.BaseURL == defaultURL:
		return nil, fmt.Errorf("%s needs an API key", defaultURL)
	case strings.ContainsFunc(e.key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the API key has a space, a line break or a character that is not ASCII")
	}
	size := 0
	for name, value := range cfg.Extra {
		text, err := json.Marshal(value)
		if !fieldName.MatchString(name) || slices.Contains(reserved, strings.ToLower(name)) {
			return nil, fmt.Errorf("%.100q cannot be an extra field of a model's requests", name)
		} else if size += len(name) + len(text); size > maxExtra {
			return nil, fmt.Errorf("the extra fields may have %d bytes in all", maxExtra)
		} else if err != nil {
			return nil, fmt.Errorf("the extra field %s: %w", name, err)
		}
		e.extra[name] = text
	}
	return e, nil
}

// Options returns an SDK's options for the key and the extra fields.
func Options[O any](e *Endpoint, withKey func(string) O, set func(string, any) O, remove func(string) O) (options []O) {
	if e.key != "" {
		options = append(options, withKey(e.key))
	}
	for name, value := range e.extra {
		if string(value) == "null" {
			options = append(options, remove(name))
		} else {
			options = append(options, set(name, value))
		}
	}
	return options
}

// Do is the SDKs' HTTP client. It returns a stream of bounded size or an error, so that
// an SDK never reads the body of a failure, nor makes an error that holds the request.
func (e *Endpoint) Do(req *http.Request) (*http.Response, error) {
	res, err := e.client.Do(req)
	if err != nil {
		return nil, lost(err)
	}
	kind, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type"))
	if res.StatusCode == http.StatusOK && kind == "text/event-stream" {
		res.Body = &stream{ReadCloser: res.Body}
		return res, nil
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxFailure))
	switch {
	case res.StatusCode >= 400:
		return nil, rejected(res.StatusCode, res.Header, body)
	case res.StatusCode >= 300:
		return nil, fmt.Errorf("the model's server redirects to %q, and redirects are not followed", res.Header.Get("Location"))
	}
	return nil, fmt.Errorf("the model's server sent %q and not a stream of events, so check the base URL: %.200s", kind, body)
}
