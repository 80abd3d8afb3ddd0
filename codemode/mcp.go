package codemode

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
)

// MCPClient holds connections to MCP servers. It is safe for concurrent use.
type MCPClient struct {
	client *mcpclient.Client
}

// ConnectMCP connects to the servers in config, the text of a file such as
//
//	{"mcpServers": {"store": {"command": "node", "args": ["store.js"]}}}
//
// It runs the commands that config names, so config must be trusted. The error is
// for a config that cannot be read. A server that is down, or takes over 20 s,
// costs only its own tools: see [MCPClient.Problems].
//
// The connections outlive ctx. The caller must Close the client.
func ConnectMCP(ctx context.Context, config []byte) (*MCPClient, error) {
	servers, err := mcpclient.ParseConfig(config)
	if err != nil {
		return nil, fmt.Errorf("reading the MCP servers: %w", err)
	}
	return &MCPClient{mcpclient.Connect(ctx, servers, mcpclient.Options{})}, nil
}

// Tools returns the servers' tools, in one group for each server.
//
// A call's result is the structured content, else the content blocks if any is
// not text, else the text, parsed if it is a JSON object or array. A result
// marked isError throws a ToolError.
func (c *MCPClient) Tools() []Tool {
	var tools []Tool
	for _, t := range c.client.Tools() {
		input, output := t.Schemas()
		tools = append(tools, Tool{
			Name: t.Function, Aliases: slices.Clone(t.Aliases), Description: t.Spec.Description, Idempotent: t.Idempotent,
			InputSchema: input, OutputSchema: output,
			Call: func(ctx context.Context, args script.Value) (script.Value, error) {
				result, err := t.Call(ctx, value.Raw(args))
				return script.Value(result), err
			},
		})
	}
	return tools
}

// Problems says which servers and tools are missing, and why. The errors are for
// the application's user, not for a model: they may quote a server's stderr.
func (c *MCPClient) Problems() []error {
	var problems []error
	failures := c.client.Failures()
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		problems = append(problems, fmt.Errorf("%s is not available: %w", name, failures[name]))
	}
	return problems
}

// Close fails the calls in flight, and ends the sessions and the servers that
// ConnectMCP started. It may be called more than once.
func (c *MCPClient) Close() error {
	c.client.Close()
	return nil
}
