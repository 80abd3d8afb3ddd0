package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	sdk "github.com/openai/openai-go/v3"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

const filtered = "a content filter stopped the reply"

// completion gathers the chunks of a chat reply. Unlike the SDK's accumulator, it keeps
// reasoning, and allows for servers that give every call the same index.
type completion struct {
	onText                   func(string)
	text, refusal, reasoning strings.Builder
	// reasoningField is the server's name for reasoning, which is not part of OpenAI's API.
	reasoningField string
	calls          []*partialCall
	latest         map[int64]*partialCall // by index
	finish         string
	usage          agent.Usage
}

type partialCall struct {
	id, name  string
	arguments strings.Builder
}

func (c *completion) add(chunk sdk.ChatCompletionChunk) {
	if chunk.JSON.Usage.Valid() {
		c.usage = agent.Usage{InputTokens: int(chunk.Usage.PromptTokens), OutputTokens: int(chunk.Usage.CompletionTokens)}
	}
	if len(chunk.Choices) == 0 {
		return
	}
	delta := chunk.Choices[0].Delta
	c.finish = cmp.Or(chunk.Choices[0].FinishReason, c.finish)
	c.text.WriteString(delta.Content)
	c.onText(delta.Content)
	c.refusal.WriteString(delta.Refusal)
	for _, field := range []string{"reasoning_content", "reasoning"} {
		var text string
		if json.Unmarshal([]byte(delta.JSON.ExtraFields[field].Raw()), &text) == nil && text != "" {
			c.reasoningField = field
			c.reasoning.WriteString(text)
			break // some servers send both
		}
	}
	for _, more := range delta.ToolCalls {
		call := c.latest[more.Index]
		if call == nil || more.Function.Name != "" && more.ID != "" && call.id != "" && more.ID != call.id {
			call = &partialCall{}
			c.calls, c.latest[more.Index] = append(c.calls, call), call
		}
		call.id, call.name = cmp.Or(call.id, more.ID), cmp.Or(call.name, more.Function.Name)
		call.arguments.WriteString(more.Function.Arguments)
	}
}

func (c *completion) reply() (modelwire.Reply, error) {
	reply := modelwire.Reply{Usage: c.usage, Truncated: c.finish == "length"}
	switch {
	case c.finish == "", c.finish == "abort", c.finish == "error":
		return reply, modelwire.ErrCut
	case c.finish == "content_filter", c.refusal.Len() > 0:
		return reply, modelwire.Refusal(cmp.Or(c.refusal.String(), filtered))
	case c.reasoning.Len() > 0:
		fields, _ := json.Marshal(map[string]string{c.reasoningField: c.reasoning.String()})
		reply.Parts = append(reply.Parts, modelwire.Part{Reasoning: fields})
	}
	reply.Parts = append(reply.Parts, modelwire.Part{Text: c.text.String()})
	for _, call := range c.calls {
		reply.Parts = append(reply.Parts, modelwire.Part{Call: &agent.ToolCall{ID: call.id, Name: call.name, Arguments: call.arguments.String()}})
	}
	return reply, nil
}
