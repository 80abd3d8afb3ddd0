package docker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// oldestAPI is the minor version of the Engine API that is spoken, where the engine still does.
	oldestAPI = 41
	// maxReply bounds a reply of JSON.
	maxReply = 32 << 20
	// callTime bounds a call that does not stream.
	callTime = 2 * time.Minute
)

// engine is a client for the few calls of the Engine API that sandboxes need.
type engine struct {
	host      string
	transport *http.Transport
	known     atomic.Pointer[facts]
}

// facts are what an engine says of itself.
type facts struct {
	// These are from /version.
	APIVersion, MinAPIVersion, Os, Arch string
	// These are from /info.
	NCPU                                int
	MemoryLimit, PidsLimit, CPUCfsQuota bool
	SecurityOptions                     []string
	SystemTime                          time.Time

	prefix string // of every path
}

// mapsIDs reports that a container's root is not the machine's.
func (f *facts) mapsIDs() bool {
	return slices.Contains(f.SecurityOptions, "name=userns") || slices.Contains(f.SecurityOptions, "name=rootless")
}

func newEngine(at endpoint) (*engine, error) {
	dial, err := at.dialer()
	return &engine{host: at.host, transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		MaxIdleConnsPerHost: 8, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
	}}, err
}

func minor(version string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(version, "1."))
	return n
}

// describe asks once.
func (e *engine) describe(ctx context.Context) (*facts, error) {
	if f := e.known.Load(); f != nil {
		return f, nil
	}
	return e.describeAnew(ctx)
}

func (e *engine) describeAnew(ctx context.Context) (*facts, error) {
	f := new(facts)
	if err := e.exchange(ctx, "GET /version", nil, f); err != nil {
		return nil, err
	}
	switch {
	case minor(f.APIVersion) < oldestAPI:
		return nil, fmt.Errorf("the Docker engine at %s has API version %q, and Paddock needs 1.%d (Docker 20.10) or later", e.host, f.APIVersion, oldestAPI)
	case f.Os != "linux":
		return nil, fmt.Errorf("the Docker engine at %s runs %s containers: switch it to Linux containers", e.host, f.Os)
	}
	f.prefix = fmt.Sprint("/v1.", max(oldestAPI, minor(f.MinAPIVersion)))
	if err := e.exchange(ctx, "GET "+f.prefix+"/info", nil, f); err != nil {
		return nil, err
	}
	e.known.Store(f)
	return f, nil
}

// refusal is an engine's answer that is an error.
type refusal struct {
	status  int
	Message string
}

func (r *refusal) Error() string { return "the Docker engine says: " + r.Message }

func refused(err error, statuses ...int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(statuses, r.status)
}

// unless drops an error with one of these statuses.
func unless(err error, statuses ...int) error {
	if refused(err, statuses...) {
		return nil
	}
	return err
}

// versioned takes and returns a method and a path, as in "GET /info".
func (e *engine) versioned(ctx context.Context, route string) (string, error) {
	f, err := e.describe(ctx)
	if err != nil {
		return "", err
	}
	return strings.Replace(route, " ", " "+f.prefix, 1), nil
}

// call sends body, if set, and reads the answer into reply, if set.
func (e *engine) call(ctx context.Context, route string, body, reply any) error {
	route, err := e.versioned(ctx, route)
	if err != nil {
		return err
	}
	return e.exchange(ctx, route, body, reply)
}

// stream returns the answer as it comes.
func (e *engine) stream(ctx context.Context, route string, header http.Header) (io.ReadCloser, error) {
	route, err := e.versioned(ctx, route)
	if err != nil {
		return nil, err
	}
	return e.send(ctx, route, header, nil)
}

func (e *engine) exchange(ctx context.Context, route string, body, reply any) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callTime, fmt.Errorf("the Docker engine at %s did not answer within %v", e.host, callTime))
	defer cancel()
	var content []byte
	if body != nil {
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	answer, err := e.send(ctx, route, http.Header{"Content-Type": {"application/json"}}, content)
	if err != nil {
		return err
	}
	defer answer.Close()
	if content, err = io.ReadAll(io.LimitReader(answer, maxReply)); err == nil && reply != nil {
		err = json.Unmarshal(content, reply)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("read the answer of the Docker engine at %s: %w", e.host, err))
	}
	return nil
}

func (e *engine) send(ctx context.Context, route string, header http.Header, content []byte) (io.ReadCloser, error) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	res, err := e.transport.RoundTrip(req)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("cannot reach a Docker engine at %s: %w. Start one, or set DOCKER_HOST", e.host, err))
	}
	if res.StatusCode < http.StatusMultipleChoices {
		return res.Body, nil
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(res.Body, 4096))
	r := &refusal{status: res.StatusCode}
	if json.Unmarshal(text, r) != nil || r.Message == "" {
		r.Message = strings.TrimSpace(res.Status + " " + string(text))
	}
	return nil, r
}
