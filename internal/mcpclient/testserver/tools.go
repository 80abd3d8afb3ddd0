package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// arguments are those of all tools together.
type arguments struct {
	ID      json.RawMessage
	DelayMs int
	Exit    bool
	A, B    float64
	Name    string
	Bytes   int

	raw json.RawMessage
}

// handler returns a *mcp.CallToolResult, or else the structured content.
type handler func(context.Context, arguments) (any, error)

func newServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "testserver", Version: "1"}, &mcp.ServerOptions{PageSize: *pageSize})
	if *modern {
		s.AddReceivingMiddleware(modernOnly)
	}
	add(s, "list_orders", "Lists the orders.", func(context.Context, arguments) (any, error) {
		return text(`[{"id":"A1","total":120,"status":"damaged"},{"id":"B2","total":35,"status":"delivered"},{"id":"C3","total":80,"status":"damaged"}]`), nil
	})
	add(s, "refund", "Appends id to the file $EFFECTS, waits delayMs, and dies if exit is set.", refund)
	add(s, "get-sum", "Adds a and b.", func(_ context.Context, args arguments) (any, error) {
		return map[string]any{"sum": args.A + args.B}, nil
	})
	add(s, "echo", "Returns its arguments.", echo)
	add(s, "fail", "Fails as a tool.", func(context.Context, arguments) (any, error) {
		result := text("out of stock")
		result.IsError = true
		return result, nil
	})
	add(s, "reject", "Fails as a request.", func(context.Context, arguments) (any, error) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no such order"}
	})
	add(s, "blocks", "Returns content as its content.", func(_ context.Context, args arguments) (any, error) {
		result := &mcp.CallToolResult{}
		return result, json.Unmarshal(args.raw, result)
	})
	add(s, "large", "Returns that many bytes of text.", func(_ context.Context, args arguments) (any, error) {
		return text(strings.Repeat("x", args.Bytes)), nil
	})
	add(s, "process", "Describes the process and its variable name.", func(_ context.Context, args arguments) (any, error) {
		dir, err := os.Getwd()
		return map[string]any{"pid": os.Getpid(), "dir": dir, "value": os.Getenv(args.Name)}, err
	})
	add(s, "spawn", "Starts a stubborn child.", spawn)
	add(s, "learn", "Adds a tool called name.", func(_ context.Context, args arguments) (any, error) {
		add(s, args.Name, "Returns its arguments.", echo)
		return text("learnt"), nil
	})
	for i := range *extra {
		add(s, fmt.Sprintf("extra_%d", i), "Returns its arguments.", echo)
	}
	return s
}

// add uses the SDK's raw handlers, since the typed ones round integers.
func add(s *mcp.Server, name, description string, handle handler) {
	tool := &mcp.Tool{
		Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object"}`),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "list_orders", IdempotentHint: name == "get-sum"},
	}
	s.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		args := arguments{raw: req.Params.Arguments}
		_ = json.Unmarshal(args.raw, &args) // echo takes any types
		out, err := handle(ctx, args)
		if err != nil {
			return nil, err
		}
		if result, ok := out.(*mcp.CallToolResult); ok {
			return result, nil
		}
		result := text("see the structured content")
		result.StructuredContent = out
		return result, nil
	})
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

func echo(_ context.Context, args arguments) (any, error) { return args.raw, nil }

func refund(ctx context.Context, args arguments) (any, error) {
	if args.ID == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "id is missing"}
	}
	if path := os.Getenv("EFFECTS"); path != "" {
		file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return nil, err
		}
		_, err = fmt.Fprintln(file, strings.Trim(string(args.ID), `"`))
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	select {
	case <-time.After(time.Duration(args.DelayMs) * time.Millisecond):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if args.Exit {
		os.Exit(4)
	}
	return map[string]any{"refunded": args.ID}, nil
}

func spawn(context.Context, arguments) (any, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.Command(self, "-hang", "-stubborn")
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	if err := child.Start(); err != nil {
		return nil, err
	}
	return map[string]any{"pid": child.Process.Pid}, nil
}

// modernOnly also asks clients to cache the list of tools for an hour.
func modernOnly(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == "initialize" {
			return nil, &jsonrpc.Error{Code: mcp.CodeUnsupportedProtocolVersion, Message: "unsupported protocol version"}
		}
		result, err := next(ctx, method, req)
		if page, ok := result.(*mcp.ListToolsResult); ok && page != nil {
			page.TTLMs = 3_600_000
		}
		return result, err
	}
}
