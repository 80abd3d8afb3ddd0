package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// Request is what a client sent, in the same form for every protocol.
type Request struct {
	Protocol     string
	Model        string
	Instructions string
	// Messages take turns, the user's first and last.
	Messages []Message
	// Tools are the names of those on offer. A request for a summary has none.
	Tools     []string
	MaxTokens int

	Header http.Header
	Body   []byte
}

// Turn counts the assistant's messages. Compaction takes it back to zero.
func (r Request) Turn() int { return len(r.Messages) / 2 }

// Last returns the user's latest message.
func (r Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// Message is one turn of a conversation.
type Message struct {
	Role      string
	Text      string
	Reasoning string
	Calls     []Call
	Results   []Result
	// Images are those of the results, wherever the protocol puts them.
	Images []Image
}

// Call is a call of a tool.
type Call struct {
	// ID is made up if a reply has none.
	ID   string
	Name string
	// Arguments is sent as it is, JSON or not.
	Arguments string
}

// Result answers a call.
type Result struct {
	CallID string
	Text   string
	// IsError exists only in Anthropic's protocol.
	IsError bool
}

// Image is a decoded picture.
type Image struct {
	MIMEType string
	Data     []byte
}

// Reply is what the model does.
type Reply struct {
	// Reasoning comes first. It is signed, but for chat, and must come back unchanged.
	Reasoning string
	Text      string
	Calls     []Call
	// InputTokens and OutputTokens default to a quarter of the bytes. Half of the input
	// is reported as cached.
	InputTokens, OutputTokens int
	// Truncated ends the reply at the limit on its length.
	Truncated bool
	// Refused makes Text a refusal.
	Refused bool

	// Hang delays all else until it is closed, the client goes, or the test ends.
	Hang <-chan struct{}
	// Status answers with an HTTP error. Text is its message, and Code its code.
	Status     int
	Code       string
	RetryAfter string
	// TooLong answers that the conversation does not fit.
	TooLong bool
	// Cut ends the stream cleanly after the content, without saying that it is complete.
	Cut bool
	// Overloaded ends the stream after the content with an error event.
	Overloaded bool
}

// Say is a reply of text alone.
func Say(text string) Reply { return Reply{Text: text} }

// Use is a reply that calls one tool with args as JSON.
func Use(tool string, args any) Reply {
	text, err := json.Marshal(args)
	if err != nil {
		panic(err)
	}
	return Reply{Calls: []Call{{Name: tool, Arguments: string(text)}}}
}

// Turns is a script that gives replies[req.Turn()], and a 400 beyond the last. A fault in
// the list is repeated on every attempt.
func Turns(replies ...Reply) func(Request) Reply {
	return func(req Request) Reply {
		if req.Turn() >= len(replies) {
			return Reply{Status: http.StatusBadRequest, Text: fmt.Sprintf("the script has no reply for turn %d", req.Turn())}
		}
		return replies[req.Turn()]
	}
}

func (r Reply) filled(req Request) Reply {
	size := len(r.Reasoning) + len(r.Text)
	r.Calls = slices.Clone(r.Calls)
	for i, call := range r.Calls {
		size += len(call.Arguments)
		if call.ID == "" {
			r.Calls[i].ID = fmt.Sprintf("call_%d_%d", req.Turn(), i)
			if r.Reasoning != "" {
				r.Calls[i].ID += req.reasonedMark()
			}
		}
	}
	r.InputTokens = cmp.Or(r.InputTokens, 1+len(req.Body)/4)
	r.OutputTokens = cmp.Or(r.OutputTokens, 1+size/4)
	if r.Status != 0 {
		r.Text = cmp.Or(r.Text, http.StatusText(r.Status), "Overloaded")
	}
	return r
}
