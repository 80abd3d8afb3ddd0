package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
)

const maxConfig = 1 << 20

// Labels by which a run remembers its servers. Continuations store them.
const (
	serverLabel = "mcp-server " // the identity, a space and the name
	fileLabel   = "mcp-file "
	dirLabel    = "mcp-dir "
)

// host is what a command holds while it runs scripts.
type host struct {
	runner    *script.Runner
	functions script.Functions
	closers   []func()
}

// newHost touches the user's state only if runs can pause.
func newHost(ctx context.Context, limits script.Limits, pauses bool) (*host, error) {
	h := &host{functions: script.Functions{}}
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

// servers are those of an --mcp file.
type servers struct {
	config    mcpclient.Config
	file, dir string
}

func readServers(ctx context.Context, path string) (s servers, err error) {
	if path == "" {
		return s, nil
	}
	data, err := readText(ctx, path, maxConfig)
	if err != nil {
		return s, fmt.Errorf("--mcp: %w", err)
	}
	if s.config, err = mcpclient.ParseConfig(data); err != nil {
		return s, fmt.Errorf("--mcp: %s: %w", path, err)
	}
	if s.file, err = filepath.Abs(path); err == nil {
		s.dir, err = os.Getwd()
	}
	return s, err
}

func (s servers) identities() (identities []string) {
	for _, name := range slices.Sorted(maps.Keys(s.config)) {
		identities = append(identities, s.config[name].Identity()+" "+name)
	}
	return identities
}

func (s servers) labels() []string {
	if s.file == "" {
		return nil
	}
	labels := []string{fileLabel + s.file, dirLabel + s.dir}
	for _, identity := range s.identities() {
		labels = append(labels, serverLabel+identity)
	}
	return labels
}

func labelled(labels []string, prefix string) (values []string) {
	for _, label := range labels {
		if v, ok := strings.CutPrefix(label, prefix); ok {
			values = append(values, v)
		}
	}
	return values
}

// adopt checks that s are the servers of a paused run, and has them start where they did.
func (s *servers) adopt(labels []string) error {
	then, now := labelled(labels, serverLabel), s.identities()
	for _, identity := range slices.Concat(then, now) {
		if !slices.Contains(then, identity) || !slices.Contains(now, identity) {
			_, name, _ := strings.Cut(identity, " ")
			return fmt.Errorf("the MCP server %q is not as it was when the run paused: it was added or removed, or has another command or URL", name)
		}
	}
	for _, dir := range labelled(labels, dirLabel) {
		if _, err := os.Stat(dir); err == nil {
			s.dir = dir
		}
	}
	return nil
}

// connect offers the servers' tools as functions, behind the run's rules.
func (h *host) connect(ctx context.Context, s servers, rules []string) {
	client := mcpclient.Connect(ctx, s.config, mcpclient.Options{Dir: s.dir})
	h.closers = append(h.closers, client.Close)
	failures := client.Failures()
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		warn("%s is not available: %v", name, failures[name])
	}
	unused := slices.Clone(rules)
	for _, tool := range client.Tools() {
		offered := append([]string{tool.Function}, tool.Aliases...)
		known := append(slices.Clone(offered), tool.Server+"."+tool.Name)
		fn := script.Func(func(ctx context.Context, args script.Value) (script.Value, error) {
			if err := approval.Check(ctx, known); err != nil {
				return script.Value{}, err
			}
			result, err := tool.Call(ctx, value.Raw(args))
			return script.Value(result), err
		})
		if tool.Idempotent {
			fn = fn.Idempotent()
		}
		for _, name := range offered {
			h.functions[name] = fn
		}
		unused = slices.DeleteFunc(unused, func(rule string) bool {
			return slices.ContainsFunc(known, func(name string) bool { return approval.Match(rule, name) })
		})
	}
	for _, rule := range unused {
		warn("--ask %q matches no function", rule)
	}
}
