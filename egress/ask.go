package egress

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"
	"unicode/utf8"
)

// maxShownBody is how much of a request's body an approval shows.
const maxShownBody = 64 << 10

// Approval is a request that waits for a person. As JSON it has the shape of an
// interruption of a script, so one interface can show both.
type Approval struct {
	ID string `json:"id"`
	// Function is "egress.request".
	Function string `json:"function"`
	// Arguments is [{method, url, headers, body}], as the sandbox sent them, without
	// the rule's headers. A body that is not UTF-8 is in bodyBase64 instead. Of one
	// beyond 64 KiB only the start is there, and bodyTruncated is true. The
	// request's trailers are not sent.
	Arguments json.RawMessage `json:"arguments"`
	// Payload is {kind: "approval", rule, expires, sandboxId, sandboxName}.
	Payload json.RawMessage `json:"payload"`
}

type shownRequest struct {
	Method        string            `json:"method"`
	URL           string            `json:"url"`
	Headers       map[string]string `json:"headers,omitempty"`
	Body          string            `json:"body,omitempty"`
	BodyBase64    []byte            `json:"bodyBase64,omitempty"`
	BodyTruncated bool              `json:"bodyTruncated,omitempty"`
}

type approvalPayload struct {
	Kind        string    `json:"kind"`
	Rule        string    `json:"rule"`
	Expires     time.Time `json:"expires"`
	SandboxID   string    `json:"sandboxId,omitempty"`
	SandboxName string    `json:"sandboxName,omitempty"`
}

// ask returns nil if a person approves the request before the rule's deadline.
func (x *exchange) ask(ctx context.Context, v verdict) error {
	refuse := func(why string) error { return &refusal{verdict: denied(ReasonNotApproved, v.Rule), detail: why} }
	if x.config.Ask == nil {
		return refuse("there is nobody to ask")
	}
	if !x.approvals.take() {
		return &refusal{verdict: denied(ReasonLimit, v.Rule)}
	}
	if x.from != nil {
		x.from.waiting.Add(1)
		defer x.from.waiting.Add(-1)
	}
	limited, cancel := context.WithTimeout(ctx, v.rule.ask)
	defer cancel()
	var start []byte
	answer := make(chan error, 1)
	go func(body io.Reader) { // so that neither a slow body nor a slow callback outlasts the deadline
		var err error
		if body != nil {
			start, err = io.ReadAll(io.LimitReader(body, maxShownBody+1))
		}
		if err != nil || limited.Err() != nil {
			err = errors.New("its body did not arrive")
		} else {
			err = x.config.Ask(limited, x.approval(limited, v, start))
		}
		x.approvals.release()
		answer <- err
	}(x.body)
	var err error
	select {
	case err = <-answer:
	case <-limited.Done():
	}
	switch {
	case errors.Is(context.Cause(ctx), errPolicyChanged):
		return errPolicyChanged
	case ctx.Err() != nil:
		return refuse("it was withdrawn")
	case limited.Err() != nil:
		return refuse("nobody answered within " + v.rule.ask.String())
	case err != nil:
		return refuse(err.Error())
	}
	if len(start) > 0 { // what was shown is what is sent
		x.body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(start), x.body), x.body}
	}
	return nil
}

func (x *exchange) approval(ctx context.Context, v verdict, body []byte) Approval {
	authority := x.to.hostPort()
	if x.to.Protocol == ProtocolHTTPS {
		authority = strings.TrimSuffix(authority, ":443")
	}
	shown := shownRequest{Method: x.to.Method, URL: string(x.to.Protocol) + "://" + authority + x.to.target(), Headers: map[string]string{}}
	for name, values := range x.to.Header {
		shown.Headers[name] = strings.Join(values, ", ")
	}
	text := body
	if shown.BodyTruncated = len(body) > maxShownBody; shown.BodyTruncated {
		for body = body[:maxShownBody]; len(text) > maxShownBody-utf8.UTFMax && (len(text) > maxShownBody || !utf8.Valid(text)); {
			text = text[:len(text)-1]
		}
	}
	if utf8.Valid(text) {
		shown.Body = string(text)
	} else {
		shown.BodyBase64 = body
	}
	expires, _ := ctx.Deadline()
	return Approval{
		ID:        strings.ToLower(rand.Text()[:16]),
		Function:  "egress.request",
		Arguments: encodeJSON([]shownRequest{shown}),
		Payload:   encodeJSON(approvalPayload{"approval", v.Rule, expires.UTC(), x.config.SandboxID, x.config.SandboxName}),
	}
}
