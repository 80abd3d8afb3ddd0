package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/schemats"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script"
)

const (
	executeTool = "execute"
	// An API whose declarations are longer is searched instead.
	maxDeclarations = 32 << 10
	programTimeout  = 10 * time.Minute
	// A paused program waits as long as its task does.
	programTTL = 100 * 365 * 24 * time.Hour
)

// CodeModeConfig configures [CodeMode].
type CodeModeConfig struct {
	// Tools are the application's. They run on the host, and the group "sandbox" is not theirs.
	Tools []codemode.Tool
	// Identity says, in up to 64 KiB, what the tools stand for, such as their servers and
	// account. A call that waits can be answered only under the identity that it was made with.
	Identity string
	// Limits bound each program. Timeout defaults to 10 minutes.
	Limits script.Limits
	// GuestPath is that of [script.Config].
	GuestPath string
}

// CodeMode gives the tool execute, whose script can call the application's tools, and
// as sandbox.NAME those of the other capabilities. A large API also gets search_api.
// Under [Run] a script can pause for an answer, and goes on without repeating a call.
func CodeMode(c CodeModeConfig) Capability {
	c.Tools = slices.Clone(c.Tools)
	return Capability{Name: "code mode", programs: &c}
}

// programs is the code mode of a kit.
type programs struct {
	capability string
	config     CodeModeConfig
	kit        *Kit
}

type executeInput struct {
	Code string `json:"code"`
}

// addPrograms comes after all other tools.
func (k *Kit) addPrograms(capability string, c CodeModeConfig) error {
	if c.Limits.Timeout == 0 {
		c.Limits.Timeout = programTimeout
	}
	if len(c.Identity) > 64<<10 || !utf8.ValidString(c.Identity) {
		return errors.New("its identity may have 64 KiB of UTF-8")
	}
	for _, t := range c.Tools {
		if slices.ContainsFunc(programNames(t), func(name string) bool { return strings.HasPrefix(name+".", group) }) {
			return fmt.Errorf("tool %.80q: the group sandbox is taken", t.Name)
		}
	}
	p := &programs{capability, c, k}
	k.programs = p
	api := codemode.New(slices.Concat(k.ProgramTools(nil), c.Tools))
	offered := api.Functions()
	for i, t := range c.Tools {
		if _, ok := offered[t.Name]; !ok || slices.ContainsFunc(c.Tools[:i], func(other codemode.Tool) bool { return other.Name == t.Name }) {
			return errors.Join(api.Problems()...)
		}
	}
	definition := api.Definition()
	tools := []Tool{{Name: executeTool, Description: definition.Description, InputSchema: definition.InputSchema, Call: p.call}}
	if len(api.Declarations()) > maxDeclarations {
		tools[0].Description = codemode.Instructions() + "\n\nUse search_api for the declarations. The API:\n\n" + api.Search("", 0)
		search := Func("search_api", "Gives the declarations of the functions for execute that best match some words.",
			func(_ context.Context, _ *sandbox.Sandbox, in struct {
				Query string `json:"query"`
			}) (Output, error) {
				return Output{Text: api.Search(in.Query, 0)}, nil
			})
		search.Idempotent, search.Parallel = true, true
		tools = append(tools, search)
	}
	return k.add(Capability{Name: capability, Tools: tools})
}

// programNames returns all that a program or a rule may call a tool.
func programNames(t codemode.Tool) []string {
	names := append([]string{t.Name, schemats.Underscored(t.Name)}, t.Aliases...)
	if direct, ok := strings.CutPrefix(t.Name, group); ok {
		names = append(names, direct)
	}
	return names
}

// call runs a program outside [Run], where it cannot pause.
func (p *programs) call(ctx context.Context, sb *sandbox.Sandbox, args json.RawMessage) (Output, error) {
	var in executeInput
	if err := json.Unmarshal(args, &in); err != nil {
		return Output{}, err
	}
	res, err := p.run(ctx, sb, nil, nil, func(runner *script.Runner, functions script.Functions) (*script.Result, error) {
		return runner.Run(ctx, script.Request{Source: in.Code, Functions: functions})
	})
	if res == nil {
		return Output{}, err
	}
	return rendered(res), nil
}

// run lends a runner and the functions to one run or resume. Its error is that of the
// program, unless there is no result.
func (p *programs) run(ctx context.Context, sb *sandbox.Sandbox, key []byte, effects *recorder, start func(*script.Runner, script.Functions) (*script.Result, error)) (*script.Result, error) {
	config := script.Config{Limits: p.config.Limits, GuestPath: p.config.GuestPath}
	if key != nil {
		config.Continuations = script.ContinuationConfig{Keys: [][]byte{key}, TTL: programTTL}
	}
	runner, err := script.NewRunner(config)
	if err != nil {
		return nil, err
	}
	defer runner.Close()
	// The step's snapshot must come after all that the program does to the sandbox.
	var inSandbox sync.RWMutex
	defer func() {
		inSandbox.Lock()
		defer inSandbox.Unlock()
		sb = nil
	}()
	tools := p.kit.ProgramTools(func(context.Context) (*sandbox.Sandbox, error) {
		if sb == nil {
			return nil, errors.New("the program has ended")
		}
		return sb, nil
	})
	for i, t := range tools {
		own, _ := p.kit.tool(strings.TrimPrefix(t.Name, group))
		tools[i].Idempotent = own.Idempotent
		tools[i].Call = func(ctx context.Context, args script.Value) (script.Value, error) {
			inSandbox.RLock()
			defer inSandbox.RUnlock()
			return t.Call(ctx, args)
		}
	}
	tools = append(tools, p.config.Tools...)
	for i, t := range tools {
		if effects != nil {
			tools[i].Call = guarded(t, effects)
		}
	}
	res, err := start(runner, codemode.New(tools).Functions())
	if errors.Is(err, script.CodeWorker) {
		// If no program at all can run, this one is not at fault, and the error names the host's files.
		if _, broken := runner.Run(ctx, script.Request{Source: "return"}); broken != nil {
			return nil, err
		}
	}
	return res, err
}

// guarded makes a tool obey the rules, and writes down a call that must not be made twice.
func guarded(t codemode.Tool, effects *recorder) func(context.Context, script.Value) (script.Value, error) {
	return func(ctx context.Context, args script.Value) (script.Value, error) {
		if err := approval.Check(ctx, programNames(t)); err != nil {
			return script.Value{}, err
		}
		if call, _ := script.CallFrom(ctx); t.Idempotent && len(call.Answers) == 0 {
			return t.Call(ctx, args)
		}
		end, err := effects.begin(ctx, t.Name, args)
		if err != nil {
			return script.Value{}, err
		}
		result, err := t.Call(ctx, args)
		if err == nil {
			end("it returned: " + result.String())
		} else if ctx.Err() == nil {
			end("it did not complete: " + told(t.Name, err).Text)
		}
		return result, err
	}
}

func rendered(res *script.Result) Output {
	reply := codemode.Render(res, 0)
	out := Output{Text: reply.Text, IsError: reply.IsError}
	for _, image := range reply.Images {
		out.Images = append(out.Images, Image(image))
	}
	return out.fitted()
}

// program runs or resumes a script, as a step.
func (r *run) program(ctx context.Context, args script.Value, effects *recorder) (o outcome, err error) {
	var in executeInput
	if err := args.Decode(&in); err != nil {
		return o, err
	}
	labels, answers := approval.Labels(r.rules), r.answers()
	next := park{Key: []byte(rand.Text() + rand.Text())}
	if r.parked != nil && r.parked.Continuation != "" {
		next = *r.parked
	} else if r.parked != nil { // the approval was of the whole program, and is good for one attempt
		if _, err := effects.begin(ctx, executeTool, args); err != nil {
			return o, err
		}
	}
	res, failure := r.kit.programs.run(ctx, r.sb, next.Key, effects, func(runner *script.Runner, functions script.Functions) (*script.Result, error) {
		if next.Continuation == "" {
			return runner.Run(ctx, script.Request{Source: in.Code, Functions: functions, Labels: labels})
		}
		return runner.Resume(ctx, script.ResumeRequest{Continuation: next.Continuation, Answers: answers, Functions: functions, Labels: labels})
	})
	if err := effects.close(); err != nil {
		return o, err
	}
	// These are the host's faults, and with them mended the step can be made again.
	if res == nil || len(r.effects) == 0 && (errors.Is(failure, script.CodeInvalid) || next.Continuation != "" && errors.Is(failure, script.CodeContinuation) && !r.denied()) {
		return o, fmt.Errorf("run the program: %w", failure)
	}
	res.Logs = slices.Concat(next.Logs, res.Logs)
	if res.Status != script.StatusInterrupted {
		return outcome{out: rendered(res), err: failure}, nil
	}
	next.Continuation, next.Logs, next.Effects = res.Continuation, res.Logs, slices.Concat(next.Effects, r.effects)
	if next.Questions, err = questionsOf(res.Interruptions...); err != nil {
		res.Status, res.Error = script.StatusFailed, &script.Error{Code: script.CodeLimit, Message: err.Error()}
		return outcome{out: rendered(res), err: res.Error}, nil
	}
	return outcome{wait: &next}, nil
}
