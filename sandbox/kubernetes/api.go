package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// api is one namespace of an API server. Only the credentials and the transport are
// client-go's: its typed clients would slow the start of every program that links them.
type api struct {
	namespace string
	base      *url.URL
	client    *http.Client
	// upgrader speaks HTTP/1.1, as a WebSocket needs.
	upgrader *http.Client
}

// callTime bounds a request that is no watch.
const callTime = 30 * time.Second

func newAPI(c Config) (*api, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is named: set KUBECONFIG, or run in a pod that has a service account")
	}
	if err != nil {
		return nil, err
	}
	a := &api{namespace: c.Namespace}
	if a.namespace == "" {
		if a.namespace, _, err = loader.Namespace(); err != nil {
			return nil, err
		}
	}
	if len(a.namespace) > 63 || strings.Trim(a.namespace, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return nil, fmt.Errorf("the namespace %q must be up to 63 lower-case letters, digits and hyphens", a.namespace)
	}
	config.UserAgent = "paddock"
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	a.base = server.JoinPath("api/v1/namespaces", a.namespace)
	if a.client, err = clientFor(config); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	a.upgrader, err = clientFor(config)
	return a, err
}

// clientFor follows no redirect, since the transport would send the credentials along.
func clientFor(config *rest.Config) (*http.Client, error) {
	transport, err := rest.TransportFor(config)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, err
}

func (a *api) url(path string, query url.Values) string {
	u := a.base.JoinPath(path)
	u.RawQuery = query.Encode()
	return u.String()
}

// refusal is an API server's answer that it will not do something.
type refusal struct {
	Code    int    `json:"code"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refusalIn(resp *http.Response) *refusal {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 16<<10)) // the status says enough without it
	var r refusal
	if json.Unmarshal(body, &r) != nil || r.Message == "" {
		r.Message = fmt.Sprintf("the API server answered %s: %s", resp.Status, quoted(string(body)))
	}
	r.Code = resp.StatusCode
	return &r
}

func hasCode(err error, code int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.Code == code
}

// denied says that trying again is of no use.
func denied(err error) bool {
	return hasCode(err, http.StatusUnauthorized) || hasCode(err, http.StatusForbidden)
}

// send returns a successful response. It tries again if the server is busy, or lost a race
// for a quota: neither has changed anything.
func (a *api) send(ctx context.Context, method, path string, query url.Values, body []byte) (*http.Response, error) {
	for try := 1; ; try++ {
		req, err := http.NewRequestWithContext(ctx, method, a.url(path, query), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Accept", "application/json")
		req.Header.Set("Content-Type", "application/json")
		resp, err := a.client.Do(req)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if resp.StatusCode/100 == 2 {
			return resp, nil
		}
		r := refusalIn(resp)
		_ = resp.Body.Close()
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		again := r.Code == http.StatusTooManyRequests || r.Reason == "Conflict"
		if !again || try == 10 || !sleep(ctx, max(time.Duration(min(seconds, 10))*time.Second, 100*time.Millisecond)) {
			return nil, r
		}
	}
}

// call makes one request. It returns the server's time, which is zero if that did not say.
func (a *api) call(ctx context.Context, method, path string, query url.Values, in, out any) (now time.Time, err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return now, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callTime, fmt.Errorf("the API server at %s did not answer within %v", a.base.Host, callTime))
	defer cancel()
	resp, err := a.send(ctx, method, path, query, body)
	if err != nil {
		return now, err
	}
	defer func() { _ = resp.Body.Close() }()
	now, _ = http.ParseTime(resp.Header.Get("Date"))
	return now, json.NewDecoder(io.LimitReader(resp.Body, 64<<20)).Decode(out)
}

// deletePod returns nil also if there is no such pod.
func (a *api) deletePod(ctx context.Context, name string) error {
	if _, err := a.call(ctx, http.MethodDelete, "pods/"+name, nil, nil, new(struct{})); err != nil && !hasCode(err, http.StatusNotFound) {
		return fmt.Errorf("delete the pod %s/%s: %w", a.namespace, name, err)
	}
	return nil
}

// watch reports each change to the objects with those fields, until an error. Without a
// version it begins with the objects that exist.
func watch[T any](ctx context.Context, a *api, resource, fields, version string, each func(object *T, deleted bool)) error {
	resp, err := a.send(ctx, http.MethodGet, resource, url.Values{"watch": {"true"}, "fieldSelector": {fields}, "resourceVersion": {version}}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	for changes := json.NewDecoder(resp.Body); ; {
		var change struct {
			Type   string
			Object json.RawMessage
		}
		if err := changes.Decode(&change); err != nil {
			return err
		}
		if change.Type == "ERROR" {
			r := new(refusal)
			return cmp.Or(json.Unmarshal(change.Object, r), error(r))
		}
		object := new(T)
		if err := json.Unmarshal(change.Object, object); err != nil {
			return err
		}
		each(object, change.Type == "DELETED")
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
