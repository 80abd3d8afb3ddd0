package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/packages/ssestream"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

// block gathers one block of a reply. The SDK's accumulator would not leave malformed
// arguments as they were written.
type block struct {
	kind, id, name string
	// input stands if no delta follows.
	input           string
	body, signature strings.Builder
}

// receive reads a stream to the end of its message.
func receive(stream *ssestream.Stream[sdk.MessageStreamEventUnion], onText func(string)) (reply modelwire.Reply, err error) {
	var (
		blocks []*block
		stop   sdk.MessageStreamEventUnionDelta
		usage  sdk.Usage
	)
	for stream.Next() {
		switch event := stream.Current(); event.Type {
		case "message_start":
			usage = event.Message.Usage
		case "content_block_start":
			if len(blocks) == modelwire.MaxParts {
				return reply, modelwire.ErrParts
			}
			start := event.ContentBlock
			b := &block{kind: start.Type, id: start.ID, name: start.Name, input: start.JSON.Input.Raw()}
			b.body.WriteString(start.Text + start.Thinking + start.Data)
			b.signature.WriteString(start.Signature)
			blocks = append(blocks, b)
			onText(start.Text)
		case "content_block_delta":
			if event.Index < 0 || event.Index >= int64(len(blocks)) {
				return reply, fmt.Errorf("the model's reply adds to block %d, which it has not begun", event.Index)
			}
			blocks[event.Index].body.WriteString(event.Delta.Text + event.Delta.Thinking + event.Delta.PartialJSON)
			blocks[event.Index].signature.WriteString(event.Delta.Signature)
			onText(event.Delta.Text)
		case "message_delta":
			// These counts are totals, and any may be left out.
			stop = event.Delta
			usage.InputTokens = cmp.Or(event.Usage.InputTokens, usage.InputTokens)
			usage.CacheReadInputTokens = cmp.Or(event.Usage.CacheReadInputTokens, usage.CacheReadInputTokens)
			usage.CacheCreationInputTokens = cmp.Or(event.Usage.CacheCreationInputTokens, usage.CacheCreationInputTokens)
			usage.OutputTokens = cmp.Or(event.Usage.OutputTokens, usage.OutputTokens)
		case "message_stop":
			return finish(blocks, stop, usage)
		}
	}
	if event, ok := errors.AsType[*sdk.Error](stream.Err()); ok {
		return reply, modelwire.Reported(event.RawJSON())
	}
	return reply, cmp.Or(stream.Err(), modelwire.ErrCut)
}

func finish(blocks []*block, stop sdk.MessageStreamEventUnionDelta, usage sdk.Usage) (modelwire.Reply, error) {
	reply := modelwire.Reply{Usage: agent.Usage{
		InputTokens: int(usage.InputTokens + usage.CacheReadInputTokens + usage.CacheCreationInputTokens), OutputTokens: int(usage.OutputTokens),
	}}
	switch stop.StopReason {
	case "":
		return reply, modelwire.ErrCut
	case sdk.StopReasonRefusal:
		return reply, modelwire.Refusal(cmp.Or(stop.StopDetails.Explanation, string(stop.StopDetails.Category)))
	case sdk.StopReasonMaxTokens, sdk.StopReasonModelContextWindowExceeded, sdk.StopReasonPauseTurn:
		reply.Truncated = true
	}
	for _, b := range blocks {
		var part modelwire.Part
		switch signature := b.signature.String(); {
		case b.kind == "text":
			part.Text = b.body.String()
		case b.kind == "tool_use":
			part.Call = &agent.ToolCall{ID: b.id, Name: b.name, Arguments: cmp.Or(b.body.String(), b.input)}
		case b.kind == "thinking" && signature != "": // one that was cut short has none
			part.Reasoning, _ = json.Marshal(sdk.NewThinkingBlock(signature, b.body.String()))
		case b.kind == "redacted_thinking":
			part.Reasoning, _ = json.Marshal(sdk.NewRedactedThinkingBlock(b.body.String()))
		default:
			continue
		}
		reply.Parts = append(reply.Parts, part)
	}
	return reply, nil
}
