package modelwire

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/agent"
)

const (
	// maxReply bounds the text, calls and reasoning of a reply together.
	maxReply = 4 << 20
	// maxTokens keeps a server's counts from overflowing their sum.
	maxTokens = 1 << 28
	// MaxParts bounds the blocks or calls that are gathered from a stream.
	MaxParts = 1024
)

// ErrParts is the failure of a reply that has more.
var ErrParts = fmt.Errorf("the model's reply has over %d parts", MaxParts)

// Request is a request in the form that every provider accepts.
type Request struct {
	Instructions    string
	Turns           []Turn
	Tools           []Tool
	MaxOutputTokens int64
	// OnText is never nil.
	OnText func(delta string)
	// Afresh says that the server has just refused the reasoning, which is now left out.
	// Some models refuse even a request for it.
	Afresh bool
}

// Turn is a message. The assistant's has at least one part, and the user's has none.
type Turn struct {
	Parts   []Part
	Results []agent.ToolResult
	// Text is the user's. It is not blank, and is empty only after results.
	Text string
}

// Reply is a stream that has ended well.
type Reply struct {
	Parts     []Part
	Usage     agent.Usage
	Truncated bool
}

// Model is an [agent.Model] made of one protocol's exchange.
type Model struct {
	Endpoint *Endpoint
	// Send makes one request. Its error may hold the key.
	Send func(context.Context, Request) (Reply, error)
}

// Respond makes one request, or a second if the server no longer takes its own reasoning.
func (m *Model) Respond(ctx context.Context, in agent.Request) (agent.Response, error) {
	e := m.Endpoint
	req, err := e.request(in)
	if err != nil {
		return agent.Response{}, err
	}
	reply, err := m.Send(ctx, req)
	if failure, ok := errors.AsType[*agent.ModelError](err); ok && !failure.Temporary && staleReasoning.MatchString(err.Error()) {
		forget(req.Turns)
		req.Afresh = true
		reply, err = m.Send(ctx, req)
	}
	if err != nil && ctx.Err() != nil {
		return agent.Response{}, context.Cause(ctx)
	} else if err != nil {
		return agent.Response{}, e.public(err)
	}
	message := e.message(reply.Parts, req.Afresh)
	size := len(message.Text) + len(message.Native)
	for _, call := range message.Calls {
		size += len(call.ID) + len(call.Name) + len(call.Arguments)
	}
	if size > maxReply {
		return agent.Response{}, e.public(fmt.Errorf("the model's reply is over %d MiB", maxReply>>20))
	}
	usage := agent.Usage{InputTokens: min(reply.Usage.InputTokens, maxTokens), OutputTokens: min(reply.Usage.OutputTokens, maxTokens)}
	return agent.Response{Message: message, Usage: usage, Truncated: reply.Truncated}, nil
}

func (e *Endpoint) request(in agent.Request) (Request, error) {
	req := Request{MaxOutputTokens: int64(in.MaxOutputTokens), OnText: func(delta string) {
		if delta != "" && in.OnText != nil {
			in.OnText(delta)
		}
	}}
	if !blank(in.Instructions) {
		req.Instructions = in.Instructions
	}
	for _, definition := range in.Tools {
		tool, err := newTool(definition)
		if err != nil {
			return req, err
		}
		req.Tools = append(req.Tools, tool)
	}
	for _, m := range in.Messages {
		if m.Role != agent.RoleAssistant {
			req.Turns = append(req.Turns, userTurn(m))
			continue
		}
		parts, afresh := e.parts(m)
		if afresh {
			forget(req.Turns)
		}
		req.Turns = append(req.Turns, Turn{Parts: acceptable(parts)})
	}
	return req, nil
}

// forget takes the reasoning out of turns.
func forget(turns []Turn) {
	for i, turn := range turns {
		turns[i].Parts = slices.DeleteFunc(turn.Parts, func(p Part) bool { return p.Reasoning != nil })
	}
}
