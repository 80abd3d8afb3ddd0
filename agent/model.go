package agent

import (
	"context"
	"encoding/json"
	"time"

	"github.com/paddock-sandbox/paddock/codemode"
)

// Model writes the next message of a conversation. Packages openai and anthropic
// provide some. It will gain no methods.
type Model interface {
	// Respond makes one attempt, and changes nothing in the request. To have it tried
	// again or shortened, return a [*ModelError].
	Respond(ctx context.Context, req Request) (Response, error)
}

// Request asks a model for a reply.
type Request struct {
	Instructions string
	// Messages begin and end with the user's, and the roles take turns. Each call
	// has its result in the next message, in the same order.
	Messages []Message
	Tools    []codemode.Definition
	// MaxOutputTokens bounds the reply. Zero leaves that to the model.
	MaxOutputTokens int
	// OnText, if set, gets the reply's text as it comes, and not after Respond returns.
	OnText func(delta string)
}

// Response is a model's reply.
type Response struct {
	Message Message
	Usage   Usage
	// Truncated says that a limit cut the reply short.
	Truncated bool
}

// Usage counts tokens. Cached input counts as input, and reasoning as output.
type Usage struct {
	InputTokens  int `json:"inputTokens"`
	OutputTokens int `json:"outputTokens"`
}

func (u Usage) total() int { return u.InputTokens + u.OutputTokens }

// Role says whose a message is.
type Role string

// The roles. The results of calls are the user's.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
)

// Message is one turn of a conversation.
type Message struct {
	Role Role `json:"role"`
	// Results are the user's, and come before the text.
	Results []ToolResult `json:"results,omitempty"`
	Text    string       `json:"text,omitempty"`
	// Calls are the assistant's.
	Calls []ToolCall `json:"calls,omitempty"`
	// Native is what a model needs back to go on, such as its reasoning. A task may change
	// its model, so each must pass over what is not its own.
	Native json.RawMessage `json:"native,omitempty"`
}

func (m Message) resultBytes() (size int) {
	for _, result := range m.Results {
		size += result.Output.bytes()
	}
	return size
}

// ToolCall is a model's wish to call a tool.
type ToolCall struct {
	// ID is unique in the conversation. [Run] replaces one that is not, or that has
	// anything but up to 64 ASCII letters, digits, '_' and '-'.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is as the model wrote it, and so may not be JSON.
	Arguments string `json:"arguments"`
}

// ToolResult answers a call.
type ToolResult struct {
	CallID string `json:"callId"`
	Output Output `json:"output"`
}

// ModelError is a failure of a model that [Run] can act on.
type ModelError struct {
	// Err never holds the model's key.
	Err error
	// Temporary asks for another attempt, no sooner than RetryAfter.
	Temporary  bool
	RetryAfter time.Duration
	// TooLong says that the conversation does not fit the model.
	TooLong bool
}

func (e *ModelError) Error() string {
	if e.Err == nil {
		return "the model failed"
	}
	return e.Err.Error()
}

// Unwrap returns Err.
func (e *ModelError) Unwrap() error { return e.Err }
