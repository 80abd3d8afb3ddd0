// Package toolbox runs programs against the user's MCP servers, for every command
// that does: arguments are validated, then rules ask for approval, then a server
// may ask for a login.
package toolbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/oauth"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
)

// Config is what a [Box] works with.
type Config struct {
	Runner  *script.Runner
	Servers Servers
	// Scope is that of every run, and Logins is where its logins are kept, if not in
	// the user's state folder.
	Scope  string
	Logins oauth.Records
	// Functions and Labels are the command's own, which every run gets beside the servers'.
	Functions script.Functions
	Labels    []string
	// Rules say which calls wait for approval.
	Rules []string
	// Limits are for a run that sets none. Unlike the Runner's, they stay with it
	// whoever resumes it.
	Limits script.Limits
	// Warn tells the user, and never a model, what is wrong.
	Warn func(format string, args ...any)
	// Timeout is [mcpclient.Options.Timeout].
	Timeout time.Duration
}

// Box holds the connections to the servers. It is safe for concurrent use.
type Box struct {
	config  Config
	client  *mcpclient.Client
	opened  time.Time
	settled bool // set by Settle: runs try no server again

	mu       sync.Mutex
	accounts map[string]*oauth.Account
	current  *offer
}

// offer is the API that the servers gave at one moment.
type offer struct {
	servers []mcpclient.Status
	api     *codemode.API
}

// Open begins to connect, and returns at once. The caller must Close the box.
func Open(config Config) *Box {
	b := &Box{config: config, opened: time.Now(), accounts: map[string]*oauth.Account{}}
	b.client = mcpclient.New(config.Servers.Config, mcpclient.Options{Dir: config.Servers.Dir, Timeout: config.Timeout, Authorize: b.authorize})
	for _, s := range b.client.Servers() {
		b.client.Reach(s, 0)
	}
	return b
}

// Close ends the connections and the servers that were started.
func (b *Box) Close() {
	b.client.Close()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, account := range b.accounts {
		account.Close()
	}
}

// Settle waits until every server has connected or failed, and reports. It is for
// a command that makes one run, and comes before any other use of the box.
func (b *Box) Settle(ctx context.Context) {
	b.Report(ctx)
	b.settled = true
}

// Report waits until every server has connected or failed, and warns of what is
// missing or wrong.
func (b *Box) Report(ctx context.Context) {
	for _, s := range b.client.Servers() {
		if s.State() == mcpclient.Connecting {
			select {
			case <-b.client.Reach(s, 0):
			case <-ctx.Done():
			}
		}
	}
	if ctx.Err() != nil {
		return
	}
	failures := b.client.Failures()
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		b.config.Warn("%s is not available: %v", name, failures[name])
	}
	for _, problem := range b.offer().api.Problems() {
		b.config.Warn("%v", problem)
	}
	tools := b.client.Tools()
	var own []string
	for name := range b.config.Functions {
		global, _, _ := strings.Cut(name, ":") // programs know "fetch:request" as fetch
		own = append(own, name, global)
	}
	for _, rule := range b.config.Rules {
		matches := func(name string) bool { return approval.Match(rule, name) }
		if !slices.ContainsFunc(own, matches) && !slices.ContainsFunc(tools, func(t mcpclient.Tool) bool { return slices.ContainsFunc(names(t), matches) }) {
			b.config.Warn("--ask %q matches no function", rule)
		}
	}
}

// Globals returns the servers' names in programs.
func (b *Box) Globals() (globals []string) {
	for _, s := range b.client.Servers() {
		globals = append(globals, s.Global)
	}
	return globals
}

func (b *Box) offer() *offer {
	b.mu.Lock()
	defer b.mu.Unlock()
	servers := b.client.Servers()
	if b.current == nil || !slices.Equal(b.current.servers, servers) {
		var tools []codemode.Tool
		for _, s := range servers {
			for _, tool := range s.Tools() {
				tools = append(tools, b.guard(tool))
			}
			if s.State() == mcpclient.NeedsLogin {
				tools = append(tools, b.loginTool(s))
			}
		}
		b.current = &offer{servers, codemode.New(tools)}
	}
	return b.current
}

// names are all by which a rule can mean the tool.
func names(t mcpclient.Tool) (all []string) {
	for _, name := range append([]string{t.Function, "." + t.Name}, t.Aliases...) {
		_, member, _ := strings.Cut(name, ".")
		all = append(all, globalOf(t.Function)+"."+member, t.Server+"."+member)
	}
	return all
}

func (b *Box) guard(t mcpclient.Tool) codemode.Tool {
	input, output := t.Schemas()
	return codemode.Tool{
		Name: t.Function, Aliases: t.Aliases, Description: t.Spec.Description, Idempotent: t.Idempotent,
		InputSchema: input, OutputSchema: output,
		Call: func(ctx context.Context, args script.Value) (script.Value, error) {
			call, _ := script.CallFrom(ctx)
			if err := approval.Check(ctx, append(names(t), call.Function)); err != nil {
				return script.Value{}, err
			}
			if err := loginDenied(call); err != nil {
				return script.Value{}, err
			}
			result, err := t.Call(ctx, value.Raw(args))
			if errors.Is(err, mcpclient.ErrLogin) {
				err = b.pauseForLogin(ctx, t.Server)
			}
			return script.Value(result), err
		},
	}
}

// Run runs a program with the servers' tools beside its functions. Of the servers
// that are not ready, it waits only for those that the program names.
func (b *Box) Run(ctx context.Context, req script.Request) *script.Result {
	own := req.Functions
	req.Scope = b.config.Scope
	req.Labels = slices.Concat(approval.Labels(b.config.Rules), b.config.Servers.labels(), b.config.Labels, req.Labels)
	if req.Limits == (script.Limits{}) {
		req.Limits = b.config.Limits
	}
	if len(b.config.Servers.Config) > 0 {
		b.equip(ctx, &req)
	}
	req.Functions = merge(b.config.Functions, own, req.Functions)
	res, _ := b.config.Runner.Run(ctx, req) // the result holds the error
	return res
}

// merge lets later sets win.
func merge(sets ...script.Functions) script.Functions {
	all := script.Functions{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// equip gives a request its functions, and the labels by which a resume finds them again.
func (b *Box) equip(ctx context.Context, req *script.Request) {
	interestIn := interestOf(req.Source)
	b.await(ctx, interestIn)
	o := b.offer()
	var standIns, remote []string
	for _, s := range o.servers {
		state, named := s.State(), interestIn(s.Global) != none
		switch {
		case state == mcpclient.NeedsLogin:
			standIns = append(standIns, s.Global+"."+loginName)
			standIns = append(standIns, membersNamed(req.Source, s.Global, maxStandIns-len(standIns))...)
		case state != mcpclient.Ready:
			continue
		case named && b.config.Servers.Config[s.Name].URL != "":
			remote = append(remote, membersNamed(req.Source, s.Global, maxStandIns-len(remote))...)
		}
		if named {
			req.Labels = append(req.Labels, usesLabel+s.Global)
		}
	}
	req.Functions = b.functions(o, standIns)
	// A login can lapse during a pause, and then real tools need stand-ins too.
	for _, name := range append(standIns, remote...) {
		if _, offered := req.Functions[name]; offered {
			req.Labels = append(req.Labels, standInLabel+name)
		}
	}
}

// Resume goes on with a paused run, under its own rules and the box's. It refuses
// a run that had other servers, and leaves it waiting if one that it needs is down.
func (b *Box) Resume(ctx context.Context, req script.ResumeRequest) *script.Result {
	paused, err := b.config.Runner.Inspect(ctx, req.Continuation, b.config.Scope)
	if err == nil {
		err = b.Fits(paused)
	}
	if err != nil {
		e, ok := errors.AsType[*script.Error](err)
		if !ok {
			e = &script.Error{Code: script.CodeContinuation, Message: err.Error()}
		}
		return &script.Result{Status: script.StatusFailed, Error: e}
	}
	used, standIns := map[string]interest{}, labelled(paused.Labels, standInLabel)
	for _, global := range labelled(paused.Labels, usesLabel) {
		used[global] = sure
	}
	for _, in := range paused.Interruptions {
		used[globalOf(in.Function)] = sure
		standIns = append(standIns, in.Function)
	}
	b.await(ctx, func(global string) interest { return used[global] })
	o := b.offer()
	// To call a server that is missing would be the program's own failure, and final.
	for _, s := range o.servers {
		if state := s.State(); used[s.Global] == sure && state != mcpclient.Ready && state != mcpclient.NeedsLogin {
			return &script.Result{Status: script.StatusFailed, Error: &script.Error{Code: script.CodeContinuation,
				Message: "the MCP server " + s.Global + " is not available, so the run still waits: try again later"}}
		}
	}
	req.Scope, req.Labels = b.config.Scope, slices.Concat(approval.Labels(b.config.Rules), req.Labels)
	req.Functions = merge(b.config.Functions, req.Functions, b.functions(o, standIns))
	res, _ := b.config.Runner.Resume(ctx, req)
	return res
}

// Fits returns nil if the box has the servers with which a run paused.
func (b *Box) Fits(paused *script.PausedRun) error {
	servers := b.config.Servers
	if err := servers.Adopt(paused.Labels); err != nil {
		return err
	}
	if servers.Dir != b.config.Servers.Dir {
		return errors.New("the run's MCP servers were started in another folder")
	}
	return nil
}
