package openai

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

// minOutputTokens is the lowest limit that the API takes.
const minOutputTokens = 16

// New returns a model of the Responses API, which is safe for concurrent use. It asks the
// server to store nothing, and keeps encrypted reasoning in the conversation.
func New(cfg Config) (agent.Model, error) {
	e, options, err := connect("openai", cfg)
	if err != nil {
		return nil, err
	}
	service := responses.NewResponseService(options...)
	return &modelwire.Model{Endpoint: e, Send: func(ctx context.Context, req modelwire.Request) (modelwire.Reply, error) {
		stream := service.NewStreaming(ctx, responseParams(e.Model, req))
		defer func() { _ = stream.Close() }()
		var out output
		for stream.Next() {
			switch event := stream.Current(); event.Type {
			case "response.output_text.delta":
				req.OnText(event.Delta)
			case "response.output_item.done":
				if err := out.add(&event.Item); err != nil {
					return modelwire.Reply{}, err
				}
			case "response.completed", "response.incomplete":
				return out.reply(&event.Response, event.Type == "response.incomplete")
			case "response.failed":
				return modelwire.Reply{}, modelwire.Reported(event.Response.Error.RawJSON())
			case "error":
				return modelwire.Reply{}, modelwire.Reported(event.RawJSON())
			}
		}
		return modelwire.Reply{}, unfinished(stream.Err())
	}}, nil
}

func responseParams(model string, req modelwire.Request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{Model: model, Store: param.NewOpt(false)}
	if !req.Afresh {
		params.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if req.Instructions != "" {
		params.Instructions = param.NewOpt(req.Instructions)
	}
	if req.MaxOutputTokens > 0 {
		params.MaxOutputTokens = param.NewOpt(max(req.MaxOutputTokens, minOutputTokens))
	}
	for _, tool := range req.Tools {
		// A strict function could have no optional parameter.
		params.Tools = append(params.Tools, responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
			Name: tool.Name, Description: param.NewOpt(tool.Description), Parameters: tool.Schema, Strict: param.NewOpt(false),
		}})
	}
	input := &params.Input.OfInputItemList
	for _, turn := range req.Turns {
		for _, part := range turn.Parts {
			*input = append(*input, partItem(part))
		}
		for _, result := range turn.Results {
			*input = append(*input, resultItem(result))
		}
		if turn.Text != "" {
			*input = append(*input, messageItem(responses.EasyInputMessageRoleUser, turn.Text, ""))
		}
	}
	return params
}

func partItem(part modelwire.Part) responses.ResponseInputItemUnionParam {
	if part.Reasoning != nil {
		return param.Override[responses.ResponseInputItemUnionParam](part.Reasoning)
	} else if part.Call != nil {
		return responses.ResponseInputItemParamOfFunctionCall(part.Call.Arguments, part.Call.ID, part.Call.Name)
	}
	return messageItem(responses.EasyInputMessageRoleAssistant, part.Text, part.Phase)
}

func messageItem(role responses.EasyInputMessageRole, text, phase string) responses.ResponseInputItemUnionParam {
	item := responses.ResponseInputItemParamOfMessage(text, role)
	// OpenAI needs no type, but llama.cpp does.
	item.OfMessage.Type, item.OfMessage.Phase = responses.EasyInputMessageTypeMessage, responses.EasyInputMessagePhase(phase)
	return item
}

func resultItem(result agent.ToolResult) responses.ResponseInputItemUnionParam {
	item := responses.ResponseInputItemFunctionCallOutputParam{CallID: param.NewOpt(result.CallID)}
	if text := modelwire.Flagged(result.Output); len(result.Output.Images) == 0 {
		item.Output.OfString = param.NewOpt(text)
	} else {
		content := responses.ResponseFunctionCallOutputItemListParam{{OfInputText: &responses.ResponseInputTextContentParam{Text: text}}}
		for _, image := range result.Output.Images {
			content = append(content, responses.ResponseFunctionCallOutputItemUnionParam{
				OfInputImage: &responses.ResponseInputImageContentParam{ImageURL: param.NewOpt(dataURL(image))},
			})
		}
		item.Output.OfResponseFunctionCallOutputItemArray = content
	}
	return responses.ResponseInputItemUnionParam{OfFunctionCallOutput: &item}
}

// output gathers the items of a response.
type output struct {
	items int
	parts []modelwire.Part
}

func (o *output) add(item *responses.ResponseOutputItemUnion) error {
	if o.items++; o.items > modelwire.MaxParts {
		return modelwire.ErrParts
	}
	switch item.Type {
	case "reasoning":
		// As nothing is stored, an item without its content would be an unknown one.
		if item.EncryptedContent != "" {
			o.parts = append(o.parts, modelwire.Part{Reasoning: reasoningItem(item.AsReasoning())})
		}
	case "function_call":
		call := item.AsFunctionCall()
		o.parts = append(o.parts, modelwire.Part{Call: &agent.ToolCall{ID: call.CallID, Name: call.Name, Arguments: call.Arguments}})
	case "message":
		var text strings.Builder
		for _, content := range item.Content {
			if content.Type == "refusal" {
				return modelwire.Refusal(content.Refusal)
			}
			text.WriteString(content.Text)
		}
		o.parts = append(o.parts, modelwire.Part{Text: text.String(), Phase: string(item.Phase)})
	}
	return nil
}

// reply has the items that were streamed, unless the final response has more.
func (o *output) reply(final *responses.Response, incomplete bool) (modelwire.Reply, error) {
	if final.IncompleteDetails.Reason == "content_filter" {
		return modelwire.Reply{}, modelwire.Refusal(filtered)
	} else if len(final.Output) > o.items {
		*o = output{}
		for i := range final.Output {
			if err := o.add(&final.Output[i]); err != nil {
				return modelwire.Reply{}, err
			}
		}
	}
	return modelwire.Reply{
		Parts: o.parts, Truncated: incomplete || final.Status == responses.ResponseStatusIncomplete,
		Usage: agent.Usage{InputTokens: int(final.Usage.InputTokens), OutputTokens: int(final.Usage.OutputTokens)},
	}, nil
}

// reasoningItem keeps the fields that a request may have.
func reasoningItem(item responses.ResponseReasoningItem) json.RawMessage {
	kept := responses.ResponseReasoningItemParam{
		ID: item.ID, EncryptedContent: param.NewOpt(item.EncryptedContent), Summary: []responses.ResponseReasoningItemSummaryParam{},
	}
	for _, summary := range item.Summary {
		kept.Summary = append(kept.Summary, responses.ResponseReasoningItemSummaryParam{Text: summary.Text})
	}
	text, _ := json.Marshal(kept)
	return text
}
