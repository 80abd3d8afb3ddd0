// Package codemode offers tools to a model as a typed API, so that it writes one
// program instead of making many tool calls.
//
// Make tools with [Func] or [ConnectMCP] and pass them to [New]. Give the model
// [API.Definition], run the code that it sends with [API.Functions], and answer
// with [Render].
//
// All text meant for a model may be reworded in any release.
package codemode

import (
	"context"
	"encoding/json"

	"github.com/paddock-sandbox/paddock/script"
)

// Tool is something that a program can call with one argument. To add a check or
// a log to a tool, replace its Call with a function that wraps it.
type Tool struct {
	// Name is the name in programs. Dots make groups, as in "store.refund".
	Name string
	// Aliases are further names. One that could mean another tool is left out.
	Aliases     []string
	Description string
	// InputSchema is the JSON Schema of the argument. If empty, any argument passes.
	InputSchema json.RawMessage
	// OutputSchema is the JSON Schema of the result, for the declarations only.
	// If empty, the result is declared as any.
	OutputSchema json.RawMessage
	// Idempotent has the meaning of [script.Function.Idempotent].
	Idempotent bool
	// Call is called concurrently, and only once args has passed InputSchema. An
	// argument that was left out is undefined, and is validated as {}.
	//
	// Its error goes to package script unchanged: a [script.Interrupt] pauses the
	// run, and the program can read only a js.Error.
	Call func(ctx context.Context, args script.Value) (script.Value, error)
}
