package agent

import (
	"context"
	"encoding/json"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Capability is something that an agent can do. One value may serve many sandboxes at once.
type Capability struct {
	// Name is for errors. No two capabilities of a task share one.
	Name string
	// Instructions are added to the model's.
	Instructions string
	Tools        []Tool
	// Manifest is merged into that of the sandbox.
	Manifest *sandbox.Manifest

	programs *CodeModeConfig
}

// Tool is a function that a model can call. It runs on the host.
type Tool struct {
	// Name has up to 64 ASCII letters, digits and '_', and starts with no digit.
	Name        string
	Description string
	// InputSchema is the JSON Schema of an object. Empty means one with no properties.
	InputSchema json.RawMessage
	// OutputSchema declares [Output.Value] to programs.
	OutputSchema json.RawMessage
	// Idempotent allows a call that a crash has cut off to be made again, on the files
	// that it began with. Of any other the model is told that it may have had its effect.
	Idempotent bool
	// Parallel lets an idempotent call run beside its like, when a reply has them in a row.
	Parallel bool
	// Call gets arguments that have passed InputSchema, and may be called concurrently.
	// Of an error the model learns only that the call failed, unless that is a js.Error.
	// To say more, return an Output with IsError.
	Call func(ctx context.Context, sb *sandbox.Sandbox, args json.RawMessage) (Output, error)
}

// Output is what a model is told of a call.
type Output struct {
	// Text is cut in the middle beyond 256 KiB.
	Text string `json:"text"`
	// Images are scaled to fit a model. There may be 10.
	Images  []Image `json:"images,omitempty"`
	IsError bool    `json:"isError,omitempty"`
	// Value, if set, is what a program gets in place of Text. It is not stored.
	Value any `json:"-"`
}

// Image is a picture for a model.
type Image struct {
	MIMEType string `json:"mimeType"`
	// Data is the image itself, not base64.
	Data []byte `json:"data"`
}

// Func returns a tool whose schema is derived from the struct In, as [codemode.Func]
// does, and whose arguments are decoded by encoding/json. That ignores the case of keys,
// so a schema that replaces this one should allow no additional properties.
func Func[In any](name, description string, fn func(context.Context, *sandbox.Sandbox, In) (Output, error)) Tool {
	tool := Tool{Name: name, Description: description, InputSchema: codemode.Func[In, any](name, description, nil).InputSchema}
	if fn == nil {
		return tool // Compose reports it
	}
	tool.Call = func(ctx context.Context, sb *sandbox.Sandbox, args json.RawMessage) (Output, error) {
		var in In
		if err := json.Unmarshal(args, &in); err != nil {
			return failure("%s: %v", name, err), nil
		}
		return fn(ctx, sb, in)
	}
	return tool
}
