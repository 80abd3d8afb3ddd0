package anthropic

import (
	"cmp"
	"encoding/base64"
	"encoding/json"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/packages/param"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/modelwire"
)

const defaultMaxTokens = 32_000

func messageParams(model string, req modelwire.Request) sdk.MessageNewParams {
	params := sdk.MessageNewParams{Model: model, MaxTokens: cmp.Or(req.MaxOutputTokens, defaultMaxTokens)}
	// Writing to the cache costs extra, and a request without tools has no sequel.
	if len(req.Tools) > 0 {
		params.CacheControl = sdk.NewCacheControlEphemeralParam()
	}
	if req.Instructions != "" {
		// This mark keeps the tools and instructions cached when the messages are replaced.
		params.System = []sdk.TextBlockParam{{Text: req.Instructions, CacheControl: params.CacheControl}}
	}
	for _, tool := range req.Tools {
		params.Tools = append(params.Tools, sdk.ToolUnionParam{OfTool: &sdk.ToolParam{
			Name: tool.Name, Description: sdk.String(tool.Description), InputSchema: param.Override[sdk.ToolInputSchemaParam](tool.Schema),
		}})
	}
	for _, turn := range req.Turns {
		m := sdk.MessageParam{Role: sdk.MessageParamRoleUser}
		for _, part := range turn.Parts {
			m.Role, m.Content = sdk.MessageParamRoleAssistant, append(m.Content, partBlock(part))
		}
		for _, result := range turn.Results {
			m.Content = append(m.Content, resultBlock(result))
		}
		if turn.Text != "" {
			m.Content = append(m.Content, sdk.NewTextBlock(turn.Text))
		}
		params.Messages = append(params.Messages, m)
	}
	return params
}

func partBlock(part modelwire.Part) sdk.ContentBlockParamUnion {
	if part.Reasoning != nil {
		return param.Override[sdk.ContentBlockParamUnion](part.Reasoning)
	} else if part.Call != nil {
		return sdk.NewToolUseBlock(part.Call.ID, json.RawMessage(part.Call.Arguments), part.Call.Name)
	}
	return sdk.NewTextBlock(part.Text)
}

func resultBlock(result agent.ToolResult) sdk.ContentBlockParamUnion {
	out := result.Output
	if len(out.Images) == 0 {
		return sdk.NewToolResultBlock(result.CallID, out.Text, out.IsError)
	}
	// A result that is marked as an error may hold only text.
	block := sdk.NewToolResultBlock(result.CallID, modelwire.Flagged(out), false)
	for _, image := range out.Images {
		block.OfToolResult.Content = append(block.OfToolResult.Content, sdk.ToolResultBlockParamContentUnion{
			OfImage: sdk.NewImageBlockBase64(image.MIMEType, base64.StdEncoding.EncodeToString(image.Data)).OfImage,
		})
	}
	return block
}
