package openai

import (
	"context"
	"encoding/json"
	"strings"

	sdk "github.com/openai/openai-go/v3"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

// NewChat returns a model of the chat completions API, which is safe for concurrent use.
// The images of results follow them in a message of the user's.
func NewChat(cfg Config) (agent.Model, error) {
	e, options, err := connect("openai-chat", cfg)
	if err != nil {
		return nil, err
	}
	service := sdk.NewChatCompletionService(options...)
	return &modelwire.Model{Endpoint: e, Send: func(ctx context.Context, req modelwire.Request) (modelwire.Reply, error) {
		stream := service.NewStreaming(ctx, chatParams(e, req))
		defer func() { _ = stream.Close() }()
		c := completion{onText: req.OnText, latest: map[int64]*partialCall{}}
		for stream.Next() {
			if c.add(stream.Current()); len(c.calls) > modelwire.MaxParts {
				return modelwire.Reply{}, modelwire.ErrParts
			}
		}
		if stream.Err() != nil {
			return modelwire.Reply{}, unfinished(stream.Err())
		}
		return c.reply()
	}}, nil
}

func chatParams(e *modelwire.Endpoint, req modelwire.Request) sdk.ChatCompletionNewParams {
	params := sdk.ChatCompletionNewParams{Model: e.Model}
	params.StreamOptions.IncludeUsage = sdk.Bool(true)
	// OpenAI's newer models refuse the older name, which is all that some servers know.
	if req.MaxOutputTokens > 0 && (strings.Contains(e.BaseURL, ".openai.com/") || strings.Contains(e.BaseURL, ".openai.azure.com/")) {
		params.MaxCompletionTokens = sdk.Int(req.MaxOutputTokens)
	} else if req.MaxOutputTokens > 0 {
		params.MaxTokens = sdk.Int(req.MaxOutputTokens)
	}
	for _, tool := range req.Tools {
		params.Tools = append(params.Tools, sdk.ChatCompletionFunctionTool(sdk.FunctionDefinitionParam{
			Name: tool.Name, Description: sdk.String(tool.Description), Parameters: tool.Schema,
		}))
	}
	if req.Instructions != "" {
		params.Messages = append(params.Messages, sdk.SystemMessage(req.Instructions))
	}
	for _, turn := range req.Turns {
		if len(turn.Parts) > 0 {
			params.Messages = append(params.Messages, assistantMessage(turn.Parts))
		} else {
			params.Messages = append(params.Messages, userMessages(turn)...)
		}
	}
	return params
}

func assistantMessage(parts []modelwire.Part) sdk.ChatCompletionMessageParamUnion {
	var m sdk.ChatCompletionAssistantMessageParam
	text := "" // some servers' templates fail without content
	for _, part := range parts {
		var fields map[string]any
		if text += part.Text; json.Unmarshal(part.Reasoning, &fields) == nil {
			m.SetExtraFields(fields)
		} else if part.Call != nil {
			call := sdk.ChatCompletionMessageFunctionToolCallParam{ID: part.Call.ID}
			call.Function.Name, call.Function.Arguments = part.Call.Name, part.Call.Arguments
			m.ToolCalls = append(m.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: &call})
		}
	}
	m.Content.OfString = sdk.String(text)
	return sdk.ChatCompletionMessageParamUnion{OfAssistant: &m}
}

func userMessages(turn modelwire.Turn) (messages []sdk.ChatCompletionMessageParamUnion) {
	var content []sdk.ChatCompletionContentPartUnionParam
	for _, result := range turn.Results {
		messages = append(messages, sdk.ToolMessage(modelwire.Flagged(result.Output), result.CallID))
		if len(result.Output.Images) > 0 {
			content = append(content, sdk.TextContentPart("[The images that the call "+result.CallID+" returned:]\n"))
		}
		for _, image := range result.Output.Images {
			content = append(content, sdk.ImageContentPart(sdk.ChatCompletionContentPartImageImageURLParam{URL: dataURL(image)}))
		}
	}
	switch {
	case content == nil && turn.Text == "":
		return messages
	case content == nil:
		return append(messages, sdk.UserMessage(turn.Text))
	case turn.Text != "":
		content = append(content, sdk.TextContentPart(turn.Text))
	}
	return append(messages, sdk.UserMessage(content))
}
