package mcpclient

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script/js"
)

// maxValueSize leaves room for any message. A run has a limit of its own.
const maxValueSize = 32 * MaxMessageBytes

// result turns the JSON of a CallToolResult into what [Tool.Call] returns.
func (t Tool) result(data json.RawMessage) (value.Raw, error) {
	var result struct {
		Content           json.RawMessage
		StructuredContent json.RawMessage
		IsError           bool
		ResultType        string
	}
	var blocks []struct{ Type, Text string }
	err := json.Unmarshal(data, &result)
	if err == nil && result.Content != nil {
		err = json.Unmarshal(result.Content, &blocks)
	}
	if err != nil {
		return value.Raw{}, t.unreadable(err)
	}
	var texts []string
	for _, block := range blocks {
		if block.Type == "text" {
			texts = append(texts, block.Text)
		}
	}
	text := strings.Join(texts, "\n")

	var raw value.Raw
	switch {
	case result.ResultType == "input_required":
		return raw, t.failure(nil, "needs further input for this call, which cannot be given here")
	case result.IsError:
		return raw, &js.Error{Name: "ToolError", Message: cmp.Or(text, string(result.StructuredContent), t.Function+" failed")}
	case result.StructuredContent != nil && string(result.StructuredContent) != "null":
		raw, _, err = value.FromJSON(withMedia(result.StructuredContent, result.Content, len(texts) < len(blocks)), maxValueSize)
	case len(texts) < len(blocks):
		raw, _, err = value.FromJSON(result.Content, maxValueSize)
	case len(texts) > 1 && !slices.ContainsFunc(texts, func(s string) bool { return !isData(s) }): // a list, an item to a block
		raw, _, err = value.FromJSON([]byte("["+strings.Join(texts, ",")+"]"), maxValueSize)
	case len(texts) > 0:
		raw, err = textValue(text)
	}
	if err != nil {
		return value.Raw{}, t.unreadable(err)
	}
	return raw, nil
}

// withMedia gives structured content the result's blocks under "content", if
// some are not text and that key is free. Otherwise images would be out of reach.
func withMedia(structured, content json.RawMessage, hasMedia bool) []byte {
	var fields map[string]json.RawMessage
	if !hasMedia || json.Unmarshal(structured, &fields) != nil || fields["content"] != nil {
		return structured
	}
	open := bytes.TrimSuffix(bytes.TrimSpace(structured), []byte("}"))
	return slices.Concat(open, []byte(strings.Repeat(",", min(len(fields), 1))+`"content":`), content, []byte("}"))
}

// isData reports whether text is a JSON object or array.
func isData(text string) bool {
	start := strings.TrimSpace(text)
	return (strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[")) && json.Valid([]byte(text))
}

func textValue(text string) (value.Raw, error) {
	if isData(text) {
		if raw, _, err := value.FromJSON([]byte(text), maxValueSize); err == nil {
			return raw, nil
		}
	}
	raw, _, err := value.Encode(text, maxValueSize)
	return raw, err
}

func (t Tool) unreadable(cause error) error {
	return t.failure(cause, "took the call, but its result cannot be read")
}
