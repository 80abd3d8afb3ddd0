package modelwire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
)

// Models write things that their servers refuse to be sent. One such message in a saved
// conversation would end its task for good, so each is mended on the way out.

const (
	nothingSaid = "[Nothing.]"
	maxName     = 64
)

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// acceptable returns at least one part, with no blank text, no reasoning at the end, and
// only calls that have a valid name and an object as their arguments.
func acceptable(parts []Part) []Part {
	parts = slices.DeleteFunc(parts, func(p Part) bool { return p.Reasoning == nil && p.Call == nil && blank(p.Text) })
	for len(parts) > 0 && parts[len(parts)-1].Reasoning != nil {
		parts = parts[:len(parts)-1]
	}
	if len(parts) == 0 {
		return []Part{{Text: nothingSaid}}
	}
	for i, p := range parts {
		if p.Call != nil {
			name := cmp.Or(notInName.ReplaceAllString(p.Call.Name, "_"), "_")
			parts[i].Call = &agent.ToolCall{ID: p.Call.ID, Name: name[:min(len(name), maxName)], Arguments: asObject(p.Call.Arguments)}
		}
	}
	return parts
}

func asObject(arguments string) string {
	if blank(arguments) {
		return "{}"
	}
	// The brackets leave room for the request around it, within the limit on JSON's depth.
	if strings.HasPrefix(strings.TrimSpace(arguments), "{") && json.Valid([]byte(arguments)) && json.Valid([]byte("[[[[[[[["+arguments+"]]]]]]]]")) {
		return arguments
	}
	text, _ := json.Marshal(map[string]string{"malformed_arguments": arguments})
	return string(text)
}

func userTurn(m agent.Message) Turn {
	turn := Turn{Results: slices.Clone(m.Results)}
	for i, result := range turn.Results {
		if blank(result.Output.Text) {
			turn.Results[i].Output.Text = "[No text.]"
		}
	}
	if !blank(m.Text) {
		turn.Text = m.Text
	} else if len(m.Results) == 0 {
		turn.Text = nothingSaid
	}
	return turn
}

// Flagged returns the text of an output, for where no field can say that it is an error.
func Flagged(out agent.Output) string {
	if out.IsError && !strings.HasPrefix(out.Text, "Error") {
		return "Error: " + out.Text
	}
	return out.Text
}

// Tool is a function on offer.
type Tool struct {
	Name, Description string
	// Schema always has a type and properties. Its values are raw, and so keep their order.
	Schema map[string]any
}

func newTool(d codemode.Definition) (Tool, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(d.InputSchema, &fields); err != nil && len(d.InputSchema) > 0 {
		return Tool{}, fmt.Errorf("the schema of the tool %s: %w", d.Name, err)
	}
	tool := Tool{Name: d.Name, Description: d.Description, Schema: map[string]any{"type": "object", "properties": struct{}{}}}
	for name, value := range fields {
		tool.Schema[name] = value
	}
	return tool, nil
}
