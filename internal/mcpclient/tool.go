package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

// ErrOutcomeUnknown matches the error of a call that may have reached its server
// but got no answer.
var ErrOutcomeUnknown = errors.New("the outcome is unknown")

// Tool is a tool of a server. Its Aliases and Spec are shared: do not change them.
type Tool struct {
	// Server and Name are as the file and the server spell them.
	Server, Name string
	// Function is the name for programs, such as "my_server.get-sum". If Name has
	// an empty part between dots, its underscore form stands in.
	Function string
	// Aliases are further names like Function, such as "my_server.get_sum".
	Aliases []string
	// Idempotent says that the server calls the tool read-only or idempotent.
	Idempotent bool
	// Spec is the server's description of the tool.
	Spec *mcp.Tool

	server *server
}

// Schemas returns the tool's schemas as its server wrote them, or nil for a missing one.
func (t Tool) Schemas() (input, output json.RawMessage) {
	text := func(schema any) json.RawMessage {
		if raw, ok := schema.(*json.RawMessage); ok {
			return *raw
		}
		return nil
	}
	return text(t.Spec.InputSchema), text(t.Spec.OutputSchema)
}

// Call calls the tool with an object, or undefined for an empty one. The result
// is the structured content, else the blocks if any is not text, else the text,
// parsed if it is a JSON object or array.
//
// Every error is a [*js.Error] that a program may read. A dead connection is made
// anew, but a call that the server may have acted on is never sent again.
func (t Tool) Call(ctx context.Context, args value.Raw) (value.Raw, error) {
	arguments, err := t.arguments(args)
	if err != nil {
		return value.Raw{}, err
	}
	ctx, cancel := t.server.client.bind(ctx)
	defer cancel()
	for retried := false; ; retried = true {
		conn, fresh, err := t.server.connection(ctx)
		if err != nil {
			return value.Raw{}, t.unsent(err)
		}
		if fresh {
			t.server.listing.Store(t.server.nameTools(conn.specs))
		}
		x := &exchange{}
		_, err = conn.session.CallTool(x.attach(ctx), &mcp.CallToolParams{Name: t.Name, Arguments: arguments})
		seen := x.outcome()
		if ctx.Err() != nil {
			err = errors.Join(err, context.Cause(ctx))
			go t.server.probe(conn)
		} else if seen.stale || !seen.sent {
			conn.retire()
		}
		switch {
		case seen.login:
			return value.Raw{}, t.unsent(ErrLogin)
		case !seen.sent && !retried && ctx.Err() == nil:
			continue
		case !seen.sent:
			return value.Raw{}, t.unsent(err)
		case seen.response == nil:
			return value.Raw{}, t.unanswered(ctx, seen.status, err)
		case seen.response.Error != nil:
			return value.Raw{}, serverError(seen.response.Error)
		}
		return t.result(seen.response.Result) // even one that the SDK could not decode
	}
}

func (t Tool) arguments(args value.Raw) (json.RawMessage, error) {
	reader := wire.Reader{Buf: args.Bytes()}
	switch tag, _ := reader.Tag(); tag {
	case wire.Undefined:
		return json.RawMessage("{}"), nil
	case wire.Object, wire.Map:
		data, err := value.PlainJSON(args)
		if err != nil {
			return nil, &js.Error{Name: "TypeError", Message: fmt.Sprintf("%s: the argument cannot be sent as JSON: %v", t.Function, err)}
		}
		return data, nil
	}
	return nil, &js.Error{Name: "TypeError", Message: t.Function + ": the argument must be an object of named values, or be left out"}
}

func (t Tool) unsent(cause error) error {
	return t.failure(cause, "is not available, so the call was not made")
}

func (t Tool) unanswered(ctx context.Context, status int, cause error) error {
	what := "gave no answer that could be read"
	switch {
	case ctx.Err() != nil:
		what = "had not answered when the call was cancelled"
	case status >= 300:
		what = fmt.Sprintf("answered with HTTP status %d", status)
	}
	return t.failure(errors.Join(ErrOutcomeUnknown, cause), what+": "+ErrOutcomeUnknown.Error())
}

// failure keeps the text of cause, with its addresses and stderr, from the program.
func (t Tool) failure(cause error, what string) error {
	return js.Errorf("%w", &retold{fmt.Sprintf("%s: the MCP server %q %s", t.Function, t.Server, what), cause})
}

func serverError(err error) error {
	visible, _ := errors.AsType[*js.Error](js.Errorf("%w", err))
	if rpc, ok := errors.AsType[*jsonrpc.Error](err); ok {
		visible.Fields = map[string]any{"code": rpc.Code}
	}
	return visible
}
