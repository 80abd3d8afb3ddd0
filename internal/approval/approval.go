// Package approval makes calls that match a rule wait for a person.
//
// Rules are labels of the run, so a continuation keeps them and a resume can only add more.
package approval

import (
	"context"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

const labelPrefix = "ask "

// Labels returns the labels for rules.
func Labels(rules []string) (labels []string) {
	for _, rule := range rules {
		labels = append(labels, labelPrefix+rule)
	}
	return labels
}

// Match reports whether name fits rule, in which * stands for any text, dots
// included, and ? for one character.
func Match(rule, name string) bool {
	pattern, text := []rune(rule), []rune(name)
	p, star, resume := 0, -1, 0
	for t := 0; t < len(text); {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, t
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == text[t]):
			p++
			t++
		case star >= 0:
			resume++
			p, t = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(string(pattern[p:]), "*") == ""
}

// Request is the payload of an interruption that asks for approval.
type Request struct {
	Kind string `json:"kind"`
	Rule string `json:"rule"`
}

const kind = "approval"

// Ask returns the payload with which a rule asks.
func Ask(rule string) Request { return Request{kind, rule} }

// IsRequest reports whether payload has the kind of a [Request], whatever else it has.
func IsRequest(payload script.Value) bool {
	var fields map[string]script.Value
	return payload.Decode(&fields) == nil && fields["kind"].String() == `"`+kind+`"`
}

// OfRule reports whether payload is the one with which [Check] asks under one of labels.
func OfRule(payload script.Value, labels []string) bool {
	var r Request
	return payload.Decode(&r) == nil && r.Kind == kind && slices.Contains(labels, labelPrefix+r.Rule)
}

// Verdict reads an answer: true, false, or {"approved": bool, "reason": text}.
func Verdict(answer script.Value) (approved bool, reason string, valid bool) {
	var v any
	if answer.Decode(&v) != nil {
		return false, "", false
	}
	if fields, ok := v.(map[string]any); ok {
		v = fields["approved"]
		reason, _ = fields["reason"].(string)
	}
	approved, valid = v.(bool)
	return approved, reason, valid
}

// Check returns nil if the call that ctx belongs to may go on. Otherwise the
// function must return the error. A rule that fits any of its names applies.
func Check(ctx context.Context, names []string) error {
	call, _ := script.CallFrom(ctx)
	asked := false
	for _, answer := range call.Answers {
		if !IsRequest(answer.Payload) {
			continue
		}
		if approved, reason, _ := Verdict(answer.Value); !approved {
			return &js.Error{Name: "DeniedError", Message: strings.TrimSuffix("the call to "+call.Function+" was denied: "+reason, ": ")}
		}
		asked = true
	}
	if asked {
		return nil
	}
	for _, label := range call.Labels {
		rule, ok := strings.CutPrefix(label, labelPrefix)
		if ok && slices.ContainsFunc(names, func(name string) bool { return Match(rule, name) }) {
			return script.Interrupt(Ask(rule))
		}
	}
	return nil
}
