package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/script"
)

const maxConfig = 1 << 20

// host is what a command holds while it runs scripts.
type host struct {
	runner  *script.Runner
	limits  script.Limits
	tools   *toolbox.Box
	parked  *home.Parked // the run, if it was taken up by its id
	closers []func()
	// functions and labels are what a run gets for fetch.
	functions script.Functions
	labels    []string
}

// pauses reports whether a run can pause, for an approval or for a login. A login
// that may never be asked for is no reason to insist on a state folder.
func (o *scriptOptions) pauses(s toolbox.Servers) bool {
	return len(o.ask) > 0 || s.MayNeedLogin() && home.Writable()
}

// newHost touches the user's state only if runs can pause.
func newHost(ctx context.Context, limits script.Limits, pauses bool) (*host, error) {
	h := &host{limits: limits}
	config := script.Config{GuestPath: os.Getenv("PADDOCK_GUEST"), Limits: limits}
	if pauses {
		continuations, store, err := home.Continuations(ctx)
		if err != nil {
			return nil, fmt.Errorf("paused runs cannot be kept: %w", err)
		}
		config.Continuations = continuations
		h.closers = append(h.closers, func() { _ = store.Close() }) // every write is durable already
	}
	var err error
	if h.runner, err = script.NewRunner(config); err != nil {
		h.close()
		return nil, err
	}
	h.closers = append(h.closers, func() { h.runner.Close() })
	return h, nil
}

func (h *host) close() {
	for _, closer := range slices.Backward(h.closers) {
		closer()
	}
}

func readServers(ctx context.Context, path string) (s toolbox.Servers, err error) {
	if path == "" {
		return s, nil
	}
	data, err := readText(ctx, path, maxConfig)
	if err != nil {
		return s, fmt.Errorf("--mcp: %w", err)
	}
	if s.Config, err = mcpclient.ParseConfig(data); err != nil {
		return s, fmt.Errorf("--mcp: %s: %w", path, err)
	}
	if s.File, err = filepath.Abs(path); err == nil {
		s.Dir, err = os.Getwd()
	}
	return s, err
}

// open begins to connect to the servers, whose tools are behind the rules.
func (h *host) open(s toolbox.Servers, rules []string) {
	h.tools = toolbox.Open(toolbox.Config{Runner: h.runner, Servers: s, Functions: h.functions, Labels: h.labels, Rules: rules, Limits: h.limits, Warn: warn})
	h.closers = append(h.closers, h.tools.Close)
}

func (h *host) resume(ctx context.Context, req script.ResumeRequest) *script.Result {
	res := h.tools.Resume(ctx, req)
	if h.parked != nil {
		if err := h.parked.Update(res); err != nil {
			warn("the run's logs cannot be kept: %v", err)
		}
	}
	return res
}
