package codemode

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/schemats"
	"github.com/paddock-sandbox/paddock/script"
)

// API is a fixed set of tools as programs and models see them. It is safe for
// concurrent use.
type API struct {
	entries  []*entry // sorted by name
	problems []error  // with names
	index    func() *index
}

// An entry is a tool that is offered.
type entry struct {
	Tool
	names     []string // all that call it, Name first
	shown     string   // the one that is declared
	validator func() (*validator, error)
}

// New returns the API of the tools. What is wrong with a tool costs only that
// tool, and is reported by [API.Problems].
//
// A name with parts that are no identifiers, such as "store.get-sum", gains the
// alias "store.get_sum" unless that could mean something else. An API has at most
// 10,000 names, which go to tools in the order given and then to aliases.
func New(tools []Tool) *API {
	a := &API{}
	a.entries, a.problems = assignNames(tools)
	for _, e := range a.entries {
		e.InputSchema, e.OutputSchema = slices.Clone(e.InputSchema), slices.Clone(e.OutputSchema)
		e.validator = sync.OnceValues(func() (*validator, error) { return compile(e.InputSchema) })
	}
	a.index = sync.OnceValue(func() *index { return newIndex(a.entries) })
	return a
}

// Problems says, for the application's user, what is wrong with the tools. One
// with an unusable name is left out. One with an unusable input schema is offered
// all the same, and its arguments are not validated.
//
// Problems compiles every input schema, which otherwise waits for a tool's first call.
func (a *API) Problems() []error {
	problems := slices.Clone(a.problems)
	for _, e := range a.entries {
		if _, err := e.validator(); err != nil {
			problems = append(problems, problem(e.Name, "its arguments are not validated, as its input schema is unusable: %w", err))
		}
		if err := schemats.Check(e.OutputSchema); err != nil {
			problems = append(problems, problem(e.Name, "its output schema is unusable: %w", err))
		}
	}
	return problems
}

func problem(tool, format string, args ...any) error {
	return fmt.Errorf("tool %q: %w", clip(tool, maxName), fmt.Errorf(format, args...))
}

// Functions returns a new map of the tools under all their names, for a
// [script.Request] or a [script.ResumeRequest].
func (a *API) Functions() script.Functions {
	functions := make(script.Functions, len(a.entries))
	for _, e := range a.entries {
		fn := script.Func(e.call)
		if e.Idempotent {
			fn = fn.Idempotent()
		}
		for _, name := range e.names {
			functions[name] = fn
		}
	}
	return functions
}

// Call validates args and calls the tool with a name, for a program that runs elsewhere.
func (a *API) Call(ctx context.Context, name string, args script.Value) (script.Value, error) {
	for _, e := range a.entries {
		if slices.Contains(e.names, name) {
			return e.call(ctx, args)
		}
	}
	return script.Value{}, wrongArgument(ctx, name, "there is no such tool")
}

func (e *entry) call(ctx context.Context, args script.Value) (script.Value, error) {
	if v, _ := e.validator(); v != nil {
		if reason := v.check(args); reason != "" {
			return script.Value{}, wrongArgument(ctx, e.Name, reason)
		}
	}
	return e.Call(ctx, args)
}

// Declarations returns the TypeScript declarations of all tools, each under one
// name. Those of one tool are bounded in size: what does not fit is typed any.
func (a *API) Declarations() string { return declare(a.entries) }

func declare(entries []*entry) string {
	functions := make([]schemats.Function, len(entries))
	for i, e := range entries {
		functions[i] = schemats.Function{Name: e.shown, Description: e.Description, Input: e.InputSchema, Output: e.OutputSchema}
	}
	return schemats.Declare(functions)
}
