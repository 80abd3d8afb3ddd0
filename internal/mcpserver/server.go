// Package mcpserver is the MCP server with which a model searches the API of the
// user's servers, and runs programs against it. It can offer a sandbox's tools too.
//
// Only a person answers an approval: by elicitation, or where runs are parked.
// Nothing that a model or a tool sends is ever read as an answer, and a model
// never sees a continuation.
package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
)

const (
	// maxNameBytes bounds the list of servers in the tool list.
	maxNameBytes = 1800
	maxQuery     = 4 << 10
	// maxCalls bounds those in progress. A call outlives its request, and a batch has thousands.
	maxCalls = 128
	// lastVersion is the last version of MCP in which a server can ask any number
	// of questions within one call. Newer clients fall back to it.
	lastVersion = "2025-11-25"
)

// progressInterval is how often a client hears that a call is still alive.
var progressInterval = 5 * time.Second

// Server serves one toolbox to any number of clients.
type Server struct {
	life  context.Context
	runs  Runs
	tools *toolbox.Box
	warn  func(format string, args ...any)
	mcp   *mcp.Server
	// sandbox is nil if none is offered.
	sandbox *Sandbox

	calls    atomic.Int64
	stranded stranded
}

// New returns a server that works until ctx ends. Its tool list depends only on
// the servers' names, so it never waits for one. warn speaks to the user.
func New(ctx context.Context, runs Runs, tools *toolbox.Box, warn func(string, ...any)) *Server {
	return newServer(ctx, runs, tools, warn, nil)
}

func newServer(ctx context.Context, runs Runs, tools *toolbox.Box, warn func(string, ...any), sb *Sandbox) *Server {
	s := &Server{life: ctx, runs: runs, tools: tools, warn: warn, sandbox: sb}
	globals := tools.Globals()
	instructions := "The user's MCP servers are offered as one TypeScript API. Find its functions with search, then call them from a program with execute."
	if sb != nil {
		if len(globals) == 0 {
			instructions = ""
		}
		globals, instructions = append([]string{sandboxGlobal}, globals...), strings.TrimSpace(sb.instructions()+"\n\n"+instructions)
	}
	s.mcp = mcp.NewServer(&mcp.Implementation{Name: "paddock", Version: "1"}, &mcp.ServerOptions{
		Instructions:              instructions,
		Capabilities:              &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		SupportedProtocolVersions: slices.DeleteFunc(mcp.SupportedProtocolVersions(), func(v string) bool { return v > lastVersion }),
	})
	s.add(&mcp.Tool{
		Name:        "search",
		Description: "Gives the TypeScript declarations of the API functions that best match a query. Use it before execute. " + nameServers(globals),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, parameter{"query", "Keywords, or the name of a server or function. Leave it empty for an overview.", false}, s.search)
	s.add(&mcp.Tool{
		Name:        "execute",
		Description: codemode.Instructions() + "\n- Find the functions with search. Some calls wait for the user's approval or login; a denied one throws a DeniedError.",
	}, parameter{"code", "The program, in JavaScript or TypeScript.", true}, s.execute)
	s.add(&mcp.Tool{
		Name:        "pick_up",
		Description: "Gives the outcome of a run that execute parked, once the user has answered or logged in. It cannot approve anything.",
	}, parameter{"id", "The run's id.", true}, s.pickUp)
	return s
}

// ServeStdio serves one client on the standard streams, until it leaves.
func (s *Server) ServeStdio() error { return s.mcp.Run(s.life, &mcp.StdioTransport{}) }

func nameServers(globals []string) string {
	if len(globals) == 0 {
		return "No servers are configured, so the API is empty."
	}
	shown := 0
	for size := 0; shown < len(globals); shown++ {
		if size += len(globals[shown]) + len(", "); size > maxNameBytes {
			break
		}
	}
	text := "The API has a global for each server: " + strings.Join(globals[:shown], ", ")
	if shown < len(globals) {
		text += fmt.Sprintf(" and %d more, which an empty query lists", len(globals)-shown)
	}
	return text + "."
}

// parameter is the one string that a tool takes.
type parameter struct {
	name, description string
	required          bool
}

func (p parameter) schema() map[string]any {
	schema := map[string]any{
		"type": "object", "additionalProperties": false,
		"properties": map[string]any{p.name: map[string]any{"type": "string", "description": p.description}},
	}
	if p.required {
		schema["required"] = []string{p.name}
	}
	return schema
}

func (p parameter) read(arguments json.RawMessage) (text string, ok bool) {
	var fields map[string]*string
	if len(arguments) > 0 && json.Unmarshal(arguments, &fields) != nil {
		return "", false
	}
	given := fields[p.name]
	if delete(fields, p.name); given != nil {
		text = *given
	}
	return text, len(fields) == 0 && (given != nil || !p.required)
}

func (s *Server) add(tool *mcp.Tool, p parameter, handle func(context.Context, *mcp.ServerSession, string) codemode.Reply) {
	tool.InputSchema = p.schema()
	s.addRaw(tool, func(ctx context.Context, session *mcp.ServerSession, arguments json.RawMessage) codemode.Reply {
		text, ok := p.read(arguments)
		if !ok {
			return refusal("%s takes one argument, the string %q, and no other.", tool.Name, p.name)
		}
		return handle(ctx, session, text)
	})
}

// addRaw uses a raw handler, and results are only text and images, so that no number
// passes through a float.
func (s *Server) addRaw(tool *mcp.Tool, handle func(context.Context, *mcp.ServerSession, json.RawMessage) codemode.Reply) {
	interval := progressInterval
	s.mcp.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.life, cancel)()
		if token := req.Params.GetProgressToken(); token != nil {
			go keepAlive(ctx, req.Session, token, interval)
		}
		var reply codemode.Reply
		defer s.calls.Add(-1)
		if s.calls.Add(1) > maxCalls {
			reply = refusal("%d calls are in progress, which is the limit. Nothing was done: try again when one has ended.", maxCalls)
		} else {
			reply = handle(ctx, req.Session, req.Params.Arguments)
		}
		if s.sandbox != nil && ctx.Err() == nil {
			reply.Text += s.sandbox.keeper.news()
		}
		result := &mcp.CallToolResult{IsError: reply.IsError, Content: []mcp.Content{&mcp.TextContent{Text: reply.Text}}}
		for _, image := range reply.Images {
			result.Content = append(result.Content, &mcp.ImageContent{MIMEType: image.MIMEType, Data: image.Data})
		}
		return result, nil
	})
}

// keepAlive holds off the timeout of a client that restarts it on progress.
func keepAlive(ctx context.Context, session *mcp.ServerSession, token any, interval time.Duration) {
	for beat := 1.0; ; beat++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			_ = session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: beat}) // the call fares as it may
		}
	}
}

func refusal(format string, args ...any) codemode.Reply {
	return codemode.Reply{Text: fmt.Sprintf(format, args...), IsError: true}
}

func (s *Server) search(ctx context.Context, _ *mcp.ServerSession, query string) codemode.Reply {
	if len(query) > maxQuery {
		return refusal("The query is longer than %d bytes.", maxQuery)
	}
	if s.sandbox == nil {
		return codemode.Reply{Text: s.tools.Search(ctx, query)}
	}
	text := s.sandbox.api.Search(query, 0)
	if len(s.tools.Globals()) > 0 {
		text = "// Of the MCP servers:\n" + s.tools.Search(ctx, query) + "\n\n// Of the sandbox:\n" + text
	}
	return codemode.Reply{Text: text}
}
