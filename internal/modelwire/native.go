package modelwire

import (
	"encoding/json"
	"strings"

	"github.com/paddock-sandbox/paddock/agent"
)

const nativeFormat = 1

// Part is a piece of the assistant's message: reasoning, a call, or else text.
type Part struct {
	// Reasoning is in the protocol's own form.
	Reasoning json.RawMessage
	Call      *agent.ToolCall
	Text      string
	// Phase is OpenAI's label for text.
	Phase string
}

// native is the stored form of [agent.Message.Native]. It gives the order of the parts,
// and leaves text and calls in the message, where a call may get another id.
type native struct {
	Format   int    `json:"format"`
	Protocol string `json:"protocol"`
	Model    string `json:"model"`
	// Afresh says that the model wrote this without the reasoning of earlier messages.
	Afresh bool         `json:"afresh,omitempty"`
	Parts  []nativePart `json:"parts"`
}

type nativePart struct {
	Reasoning json.RawMessage `json:"reasoning,omitempty"`
	// Call stands for the next call, and Text for so many bytes of the text.
	Call  bool   `json:"call,omitempty"`
	Text  uint   `json:"text,omitempty"`
	Phase string `json:"phase,omitempty"`
}

// message joins the parts of a reply.
func (e *Endpoint) message(parts []Part, afresh bool) agent.Message {
	m := agent.Message{Role: agent.RoleAssistant}
	n := native{Format: nativeFormat, Protocol: e.protocol, Model: e.Model, Afresh: afresh}
	var text strings.Builder
	needed := afresh
	for _, p := range parts {
		size, _ := text.WriteString(strings.ToValidUTF8(p.Text, "\uFFFD")) // or storing it would change its size
		if p.Call != nil {
			m.Calls = append(m.Calls, *p.Call)
		}
		n.Parts = append(n.Parts, nativePart{Reasoning: p.Reasoning, Call: p.Call != nil, Text: uint(size), Phase: p.Phase})
		needed = needed || p.Reasoning != nil || p.Phase != ""
	}
	if m.Text = text.String(); needed {
		m.Native, _ = json.Marshal(n)
	}
	return m
}

// parts undoes message. Native is passed over if it is another's, or no longer fits m.
func (e *Endpoint) parts(m agent.Message) (parts []Part, afresh bool) {
	var n native
	if json.Unmarshal(m.Native, &n) == nil && n.Format == nativeFormat && n.Protocol == e.protocol && n.Model == e.Model {
		if parts, ok := n.split(m.Text, m.Calls); ok {
			return parts, n.Afresh
		}
	}
	parts = []Part{{Text: m.Text}}
	for _, call := range m.Calls {
		parts = append(parts, Part{Call: &call})
	}
	return parts, false
}

func (n native) split(text string, calls []agent.ToolCall) (parts []Part, ok bool) {
	for _, p := range n.Parts {
		if p.Text > uint(len(text)) || p.Call && len(calls) == 0 {
			return nil, false
		}
		part := Part{Reasoning: p.Reasoning, Text: text[:p.Text], Phase: p.Phase}
		if text = text[p.Text:]; p.Call {
			part.Call, calls = &calls[0], calls[1:]
		}
		parts = append(parts, part)
	}
	return parts, text == "" && len(calls) == 0
}
