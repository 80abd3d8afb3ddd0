package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

const (
	maxTools     = 128
	maxArguments = 16 << 20
	// group holds a kit's tools in programs.
	group = "sandbox."
)

var toolName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

// Kit is a set of capabilities, for any loop. It is safe for concurrent use.
type Kit struct {
	tools        []Tool
	owners       map[string]string // the capability of each tool
	instructions []string
	manifest     *sandbox.Manifest
	checker      *codemode.API // whose tools only validate
	programs     *programs     // nil without code mode
}

// Compose joins capabilities. It is an error if two share a name or a tool's name, or
// if their manifests conflict. There may be 128 tools.
func Compose(capabilities ...Capability) (*Kit, error) {
	k := &Kit{owners: map[string]string{}}
	var code *Capability
	for i, c := range capabilities {
		if c.Name == "" {
			return nil, fmt.Errorf("capability %d has no name", i+1)
		} else if slices.ContainsFunc(capabilities[:i], func(other Capability) bool { return other.Name == c.Name }) {
			return nil, fmt.Errorf("capability %s is given twice", c.Name)
		} else if c.programs != nil && code != nil {
			return nil, fmt.Errorf("capabilities %s and %s are both code mode", code.Name, c.Name)
		} else if c.programs != nil {
			code = &c
		}
		if err := k.add(c); err != nil {
			return nil, fmt.Errorf("capability %s: %w", c.Name, err)
		}
	}
	if code != nil {
		if err := k.addPrograms(code.Name, *code.programs); err != nil {
			return nil, fmt.Errorf("capability %s: %w", code.Name, err)
		}
	}
	if len(k.tools) > maxTools {
		return nil, fmt.Errorf("there are %d tools, and the limit is %d: offer some through code mode", len(k.tools), maxTools)
	}
	checks := make([]codemode.Tool, len(k.tools))
	for i, t := range k.tools {
		checks[i] = codemode.Tool{Name: group + t.Name, InputSchema: t.InputSchema, OutputSchema: t.OutputSchema,
			Call: func(_ context.Context, args script.Value) (script.Value, error) { return args, nil }}
	}
	k.checker = codemode.New(checks)
	if err := errors.Join(k.checker.Problems()...); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Kit) add(c Capability) (err error) {
	for _, t := range c.Tools {
		if len(t.InputSchema) == 0 {
			t.InputSchema = json.RawMessage(`{"type":"object","properties":{},"additionalProperties":false}`)
		}
		var schema struct{ Type string }
		switch owner, taken := k.owners[t.Name]; {
		case !toolName.MatchString(t.Name):
			return fmt.Errorf("%.80q cannot name a tool: use up to 64 ASCII letters, digits and '_', starting with no digit", t.Name)
		case taken:
			return fmt.Errorf("capability %s has a tool %s too", owner, t.Name)
		case t.Call == nil:
			return fmt.Errorf("tool %s has no function", t.Name)
		case json.Unmarshal(t.InputSchema, &schema) != nil || schema.Type != "object":
			return fmt.Errorf(`the input schema of tool %s must be JSON with "type": "object"`, t.Name)
		}
		t.InputSchema, t.OutputSchema = slices.Clone(t.InputSchema), slices.Clone(t.OutputSchema)
		k.tools, k.owners[t.Name] = append(k.tools, t), c.Name
	}
	if text := strings.TrimSpace(c.Instructions); text != "" {
		k.instructions = append(k.instructions, text)
	}
	k.manifest, err = merge(k.manifest, c.Manifest)
	return err
}

// merge keeps nil, which to a named sandbox means the manifest that it has.
func merge(a, b *sandbox.Manifest) (*sandbox.Manifest, error) {
	switch {
	case a == nil:
		return b, nil
	case b == nil:
		return a, nil
	}
	return sandbox.MergeManifests(a, b)
}

// Instructions returns those of the capabilities, for a system prompt.
func (k *Kit) Instructions() string { return strings.Join(k.instructions, "\n\n") }

// Manifest returns what the capabilities need in a sandbox, or nil.
func (k *Kit) Manifest() *sandbox.Manifest { return k.manifest }

// Definitions describes the tools as model SDKs ask for them.
func (k *Kit) Definitions() []codemode.Definition {
	definitions := make([]codemode.Definition, len(k.tools))
	for i, t := range k.tools {
		definitions[i] = codemode.Definition{Name: t.Name, Description: t.Description, InputSchema: slices.Clone(t.InputSchema)}
	}
	return definitions
}

func (k *Kit) tool(name string) (Tool, bool) {
	if i := slices.IndexFunc(k.tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return k.tools[i], true
	}
	return Tool{}, false
}

// Call makes a model's call, whose arguments may have 16 MiB. The output is always fit
// for the model: an unknown tool and wrong arguments give one with IsError, and no error.
// An error is the tool's own, for the host.
func (k *Kit) Call(ctx context.Context, sb *sandbox.Sandbox, name string, arguments []byte) (Output, error) {
	t, args, refusal := k.check(ctx, name, arguments)
	if refusal != nil {
		return refusal.fitted(), nil
	}
	return t.invoke(ctx, sb, args)
}

// check returns a call's tool and arguments, or what is wrong with it.
func (k *Kit) check(ctx context.Context, name string, arguments []byte) (t Tool, args script.Value, refusal *Output) {
	t, known := k.tool(name)
	if !known {
		return t, args, new(failure("There is no tool %.80q. The tools are: %s.", name, strings.Join(slices.Sorted(maps.Keys(k.owners)), ", ")))
	}
	if len(arguments) > maxArguments {
		return t, args, new(failure("%s: the arguments have %d bytes, and the limit is %d.", name, len(arguments), maxArguments))
	} else if strings.TrimSpace(string(arguments)) == "" {
		arguments = []byte("{}")
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(arguments, &fields); err != nil && !json.Valid(arguments) {
		return t, args, new(failure("%s: the arguments are not valid JSON: %v.", name, err))
	}
	args, err := k.validate(ctx, name, arguments)
	// Models often write null for a parameter that they mean to leave out.
	if n := len(fields); err != nil {
		if maps.DeleteFunc(fields, func(_ string, v json.RawMessage) bool { return string(v) == "null" }); len(fields) < n {
			arguments, _ = json.Marshal(fields) // they were JSON
			args, err = k.validate(ctx, name, arguments)
		}
	}
	if wrong, ok := errors.AsType[*js.Error](err); ok {
		_, reason, _ := strings.Cut(wrong.Message, ": ")
		return t, args, new(failure("%s: %s", name, reason))
	} else if err != nil {
		return t, args, new(failure("%s: the arguments cannot be read: %v.", name, err))
	}
	return t, args, nil
}

func (k *Kit) validate(ctx context.Context, name string, arguments []byte) (args script.Value, err error) {
	if err := args.UnmarshalJSON(arguments); err != nil {
		return args, err
	}
	return k.checker.Call(ctx, group+name, args)
}

// invoke passes on the arguments as they were validated and shown, not as they were written.
func (t Tool) invoke(ctx context.Context, sb *sandbox.Sandbox, args script.Value) (out Output, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("tool %s panicked: %v", t.Name, p)
		}
		if err != nil {
			out = told(t.Name, err)
		}
		out = out.fitted()
	}()
	sent := approval.Sent(args)
	if string(sent) == "null" { // a program left them out
		sent = []byte("{}")
	}
	return t.Call(ctx, sb, sent)
}

// ProgramTools returns the tools as the functions sandbox.NAME, for [codemode.New]. Each
// call asks open for its sandbox. A program gets [Output.Value], or else the text, or
// with images the content blocks of MCP. An output with IsError is thrown as a ToolError.
func (k *Kit) ProgramTools(open func(context.Context) (*sandbox.Sandbox, error)) (tools []codemode.Tool) {
	for _, t := range k.tools {
		if k.programs != nil && k.owners[t.Name] == k.programs.capability {
			continue
		}
		tools = append(tools, codemode.Tool{
			Name: group + t.Name, Description: t.Description, InputSchema: t.InputSchema, OutputSchema: t.OutputSchema,
			Call: func(ctx context.Context, args script.Value) (script.Value, error) {
				sb, err := open(ctx)
				if err != nil {
					return script.Value{}, err
				}
				out, err := t.invoke(ctx, sb, args)
				if err != nil {
					return script.Value{}, err
				}
				return out.forProgram()
			},
		})
	}
	return tools
}
