package runs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/internal/server/demo"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/script"
)

// The toolsets.
const (
	toolsDemo = "demo"
	toolsMCP  = "mcp"
)

const (
	maxRules     = 200
	maxRuleBytes = 256
)

var shop = sync.OnceValue(demo.API)

// readServers has the servers start in the file's folder, which outlasts a restart from another.
func readServers(file string) (s toolbox.Servers, err error) {
	if s.File, err = filepath.Abs(file); err != nil {
		return s, err
	}
	data, err := os.ReadFile(s.File)
	if err != nil {
		return s, err
	}
	s.Dir = filepath.Dir(s.File)
	if s.Config, err = mcpclient.ParseConfig(data); err != nil {
		return s, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}

func (s *Service) warner(tenant string) func(string, ...any) {
	return func(format string, args ...any) { s.logger.Warn(fmt.Sprintf(format, args...), "tenant", tenant) }
}

func (s *Service) listToolsets(r *route.Request, _ *route.None) (*api.List[api.Toolset], error) {
	list := &api.List[api.Toolset]{Items: []api.Toolset{{Name: toolsDemo, Declarations: shop().Declarations()}}}
	if _, ok := s.servers[r.Caller.Tenant]; ok {
		list.Items = append(list.Items, api.Toolset{Name: toolsMCP, Declarations: s.box(r.Caller.Tenant).Declarations(r.Context())})
	}
	return list, nil
}

// Servers returns a tenant's MCP servers, of which it must have some.
func (s *Service) Servers(tenant string) (*toolbox.Box, error) {
	if _, ok := s.servers[tenant]; !ok {
		return nil, api.Invalid.Errorf("the operator has given the tenant no MCP servers")
	}
	return s.box(tenant), nil
}

// setup is what a run may call, and under which rules and limits.
type setup struct {
	Tools string `json:"tools,omitempty"`
	// Functions are the caller's.
	Functions []api.HostFunction `json:"functions,omitempty"`
	Ask       []string           `json:"ask,omitempty"`
	Limits    api.RunLimits      `json:"limits,omitzero"`
}

// automatic reports whether the server can go on with the run by itself.
func (p *setup) automatic() bool { return len(p.Functions) == 0 }

func (p *setup) addRules(rules []string) error {
	for _, rule := range rules {
		if rule == "" || len(rule) > maxRuleBytes {
			return api.Invalid.Errorf("a rule in ask must have from 1 to %d bytes", maxRuleBytes)
		} else if !slices.Contains(p.Ask, rule) {
			p.Ask = append(p.Ask, rule)
		}
	}
	if len(p.Ask) > maxRules {
		return api.Invalid.Errorf("a run may have %d rules in all", maxRules)
	}
	return nil
}

func (p *setup) limits() script.Limits {
	timeout := time.Duration(p.Limits.TimeoutMS) * time.Millisecond
	return script.Limits{Timeout: timeout, Compute: timeout, MemoryBytes: p.Limits.MemoryBytes, Calls: p.Limits.Calls}
}

func (p *setup) labels() []string {
	if p.Tools == toolsDemo {
		return approval.Labels(slices.Concat(demo.Rules, p.Ask))
	}
	return approval.Labels(p.Ask)
}

// functions returns all but those of MCP servers, which a toolbox adds.
func (p *setup) functions(h *host) (functions script.Functions) {
	if p.Tools == toolsDemo {
		functions = shop().Functions()
	} else if !p.automatic() {
		functions = script.Functions{}
	}
	for _, f := range p.Functions {
		fn := script.Func(h.call)
		if f.Sync {
			fn = fn.Sync()
		}
		if f.Idempotent {
			fn = fn.Idempotent()
		}
		functions[f.Name] = fn
	}
	return functions
}

// checkNames keeps the caller's functions out of the server's globals, so that a
// person who approves a call knows whose it is.
func (s *Service) checkNames(tenant string, p *setup) error {
	var taken []string
	switch {
	case p.automatic():
		return nil
	case p.Tools == toolsDemo:
		taken = []string{demo.Global}
	case p.Tools == toolsMCP:
		taken = s.box(tenant).Globals()
	}
	seen := map[string]bool{}
	for _, f := range p.Functions {
		if global, _, _ := strings.Cut(f.Name, "."); slices.Contains(taken, global) {
			return api.Invalid.Errorf("the function %.100q would shadow %s, which belongs to the toolset %s", f.Name, global, p.Tools)
		} else if seen[f.Name] {
			return api.Invalid.Errorf("the function %.100q is given twice", f.Name)
		}
		seen[f.Name] = true
	}
	return nil
}

// checkHost returns nil if h, which may be nil, serves all the caller's functions of a run.
func (p *setup) checkHost(h *host) error {
	for _, f := range p.Functions {
		if h == nil {
			return api.Conflict.Errorf("the run has functions of its caller, such as %s: resume it with them, on /v1/runs/connect", f.Name)
		} else if !slices.ContainsFunc(h.functions, func(g api.HostFunction) bool { return g.Name == f.Name }) {
			return api.Conflict.Errorf("the run began with the function %s, and cannot be resumed without it", f.Name)
		}
	}
	return nil
}

func (s *Service) execute(ctx context.Context, tenant string, p *setup, h *host, source string, input any) *script.Result {
	req := script.Request{Source: source, Input: input, Scope: tenant, Functions: p.functions(h), Labels: p.labels(), Limits: p.limits()}
	if p.Tools == toolsMCP {
		return s.box(tenant).Run(ctx, req)
	}
	res, _ := s.workersOf(tenant).runner.Run(ctx, req) // The result holds the error.
	return res
}

func (s *Service) replay(ctx context.Context, rec *record, h *host, answers map[string]any) *script.Result {
	req := script.ResumeRequest{Continuation: rec.Continuation, Answers: answers, Scope: rec.tenant, Functions: rec.functions(h), Labels: rec.labels(), Limits: rec.limits()}
	if rec.Tools == toolsMCP {
		return s.box(rec.tenant).Resume(ctx, req)
	}
	res, _ := s.workersOf(rec.tenant).runner.Resume(ctx, req) // The result holds the error.
	return res
}
