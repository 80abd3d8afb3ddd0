package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// sandboxGlobal holds the sandbox's tools in programs.
const sandboxGlobal = "sandbox"

// Sandbox is a set of tools for one sandbox, which all clients share.
type Sandbox struct {
	kit *agent.Kit
	// checker has the same tools, which only return their validated arguments.
	checker *agent.Kit
	api     *codemode.API
	// rules are those that fit one of the tools.
	rules  []string
	keeper keeper
}

// NewSandbox returns the tools of capabilities that have no manifest, and the rules that
// fit none of them.
func NewSandbox(capabilities []agent.Capability, rules []string) (sb *Sandbox, others []string, err error) {
	sb = new(Sandbox)
	if sb.kit, err = agent.Compose(capabilities...); err != nil {
		return nil, nil, err
	}
	var checks []agent.Tool
	for _, d := range sb.kit.Definitions() {
		checks = append(checks, agent.Tool{Name: d.Name, InputSchema: d.InputSchema,
			Call: func(_ context.Context, _ *sandbox.Sandbox, args json.RawMessage) (agent.Output, error) {
				return agent.Output{Value: args}, nil
			}})
	}
	if sb.checker, err = agent.Compose(agent.Capability{Name: "checks", Tools: checks}); err != nil {
		return nil, nil, err
	}
	for _, rule := range rules {
		if slices.ContainsFunc(checks, func(t agent.Tool) bool { return fits(rule, t.Name) }) {
			sb.rules = append(sb.rules, rule)
		} else {
			others = append(others, rule)
		}
	}
	tools := sb.kit.ProgramTools(sb.keeper.get)
	for i, t := range tools {
		tools[i].Call = func(ctx context.Context, args script.Value) (script.Value, error) {
			if err := approval.Check(ctx, namesOf(strings.TrimPrefix(t.Name, sandboxGlobal+"."))); err != nil {
				return script.Value{}, err
			}
			return t.Call(ctx, args)
		}
	}
	sb.api = codemode.New(tools)
	return sb, others, nil
}

// namesOf returns what a rule may call a tool.
func namesOf(tool string) []string { return []string{tool, sandboxGlobal + "." + tool} }

func fits(rule, tool string) bool {
	return slices.ContainsFunc(namesOf(tool), func(name string) bool { return approval.Match(rule, name) })
}

// SandboxConfig is what a server with a sandbox works with.
type SandboxConfig struct {
	// Runner is that of Tools, which has no server called "sandbox".
	Runner *script.Runner
	Tools  *toolbox.Box
	// Limits are those of a program that names the sandbox.
	Limits script.Limits
	// Open is called at the first use, and again after the sandbox has ended.
	Open func(context.Context) (*sandbox.Sandbox, error)
	Warn func(format string, args ...any)
}

// Server is like [New] with [AtHome], and offers the sandbox's tools too. It may be called
// once. After ctx has ended, the caller must call [Sandbox.Close].
func (sb *Sandbox) Server(ctx context.Context, c SandboxConfig) *Server {
	sb.keeper.life, sb.keeper.open, sb.keeper.warn = ctx, c.Open, c.Warn
	runs := &localRuns{atHome: newAtHome(c.Runner, c.Tools, c.Warn), life: ctx, sandbox: sb, limits: c.Limits}
	runs.labels = approval.Labels(sb.rules)
	s := newServer(ctx, runs, c.Tools, c.Warn, sb)
	for _, d := range sb.kit.Definitions() {
		s.addRaw(&mcp.Tool{Name: d.Name, Description: d.Description, InputSchema: d.InputSchema},
			func(ctx context.Context, session *mcp.ServerSession, arguments json.RawMessage) codemode.Reply {
				checked, _ := sb.checker.Call(ctx, nil, d.Name, arguments) // its tools never fail
				args, valid := checked.Value.(json.RawMessage)
				if !valid {
					return refusal("%s", checked.Text)
				}
				i := slices.IndexFunc(sb.rules, func(rule string) bool { return fits(rule, d.Name) })
				if i < 0 {
					return sb.call(ctx, d.Name, args)
				}
				return s.attend(ctx, session, "\x00"+d.Name+string(args), func() (*Run, error) { return runs.ask(sb.rules[i], d.Name, args) })
			})
	}
	return s
}

// Close withdraws the calls that wait, and closes the sandbox if it is open.
func (sb *Sandbox) Close() error { return sb.keeper.close() }

func (sb *Sandbox) instructions() string {
	return "You have a Linux sandbox, whose folder " + sandbox.Workspace + " holds your files. Its network reaches only what a policy allows. " +
		"A program for execute can call its tools as " + sandboxGlobal + ".NAME.\n\n" + sb.kit.Instructions()
}

// call is for a call that no rule holds back, or no longer.
func (sb *Sandbox) call(ctx context.Context, tool string, args json.RawMessage) codemode.Reply {
	open, err := sb.keeper.get(ctx)
	if told, ok := errors.AsType[*js.Error](err); ok {
		return refusal("%s", told.Message)
	} else if err != nil {
		return refusal("%v", err)
	}
	out, err := sb.kit.Call(ctx, open, tool, args)
	if err != nil && ctx.Err() == nil {
		sb.keeper.warn("%s: %v", tool, err)
	}
	reply := codemode.Reply{Text: out.Text, IsError: out.IsError}
	for _, image := range out.Images {
		reply.Images = append(reply.Images, codemode.Image(image))
	}
	return reply
}
