package codemode

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/excerpt"
	"github.com/paddock-sandbox/paddock/script"
)

const (
	defaultReplyBytes = 32 << 10
	minReplyBytes     = 1 << 10
	maxCallPart       = 200 // bytes of one call's arguments, and of its outcome
)

// Reply is what a model is told of a run.
type Reply struct {
	// Text is valid UTF-8, and never empty.
	Text   string
	Images []Image
	// IsError says that the run failed. A pause is no failure.
	IsError bool
}

// Render tells a model how a run ended: its value or its error, its logs and,
// unless it completed, its calls. It never includes the continuation, the id or
// payload of an interruption, or a host function's own error.
//
// Text has at most maxBytes, and says what was cut. Zero means 32 KiB, and the
// least is 1 KiB. MCP image blocks anywhere in the value become Images, up to 20.
func Render(res *script.Result, maxBytes int) Reply {
	room := max(cmp.Or(maxBytes, defaultReplyBytes), minReplyBytes)
	var reply Reply
	var outcome, calls string
	switch res.Status {
	case script.StatusCompleted:
		outcome, reply.Images = renderValue(res.Value)
	case script.StatusInterrupted:
		outcome = "The program is paused, as a call waits for an answer that you cannot give. Do not run it again."
	default:
		outcome, reply.IsError = renderError(res.Error), true
	}
	if res.Status != script.StatusCompleted {
		calls = renderCalls(res.Calls, room/3)
	}
	// Logs get a quarter, and whatever the outcome does not need.
	logs := cut(renderLogs(res.Logs), max(room/4, room-len(calls)-len(outcome)))
	reply.Text = cut(outcome, room-len(calls)-len(logs)) + calls + logs
	return reply
}

func renderValue(v script.Value) (string, []Image) {
	if isUndefined(v) {
		return "The program returned no value.", nil
	}
	text := v.String()
	var plain string
	if text[0] == '"' && v.Decode(&plain) == nil && strings.TrimSpace(plain) != "" {
		return plain, nil
	}
	return liftImages(text)
}

func renderError(e *script.Error) string {
	if e == nil {
		return "The program failed."
	}
	// The place comes first, so that cutting a long message keeps it.
	text, rest := "The program failed", *e
	if e.Line > 0 {
		text += fmt.Sprintf(" at line %d, column %d", e.Line, e.Column)
	}
	rest.Line = 0
	text += ".\n" + rest.Error()
	if frames := strings.Split(strings.TrimRight(e.Stack, "\n"), "\n"); len(frames) > 1 {
		text += "\n" + strings.Join(frames[:min(len(frames), 10)], "\n")
	}
	return text
}

func renderLogs(logs []script.Log) string {
	if len(logs) == 0 {
		return ""
	}
	var out strings.Builder
	out.WriteString("\n\nLogs:")
	for _, log := range logs {
		out.WriteString("\n")
		if log.Level == "warn" || log.Level == "error" {
			out.WriteString(log.Level + ": ")
		}
		out.WriteString(log.Text)
	}
	return out.String()
}

// renderCalls lists the calls. If they do not all fit, it counts them first, so
// that no effect goes unmentioned.
func renderCalls(calls []script.Call, room int) string {
	if len(calls) == 0 {
		return ""
	}
	var listed, counted strings.Builder
	counts := map[string]int{}
	for _, c := range calls {
		counts[c.Function+" "+status(c)]++
		if listed.Len() > room {
			continue
		}
		arguments := strings.TrimSuffix(strings.TrimPrefix(c.Arguments.String(), "["), "]")
		fmt.Fprintf(&listed, "\n%d. %s(%s) %s", c.ID, c.Function, clip(arguments, maxCallPart), status(c))
		if !isUndefined(c.Value) {
			listed.WriteString(": " + clip(c.Value.String(), maxCallPart))
		}
	}
	const heading = "\n\nCalls already made (nothing is undone):"
	if len(heading)+listed.Len() <= room {
		return cut(heading+listed.String(), room)
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&counted, "\n%d × %s", counts[what], what)
	}
	const tail = "\n[… the rest is cut]"
	return clip(heading+counted.String()+listed.String(), room-len(tail)) + tail
}

func status(c script.Call) string {
	switch c.Status {
	case script.CallCanceled, script.CallUnknown:
		return string(c.Status) + " (may have had its effect)"
	case script.CallSkipped:
		return "skipped (never started)"
	}
	return string(c.Status)
}

func cut(s string, n int) string { return excerpt.Ends(s, n, "return or log less") }

// clip returns valid text of at most n bytes, which ends in an ellipsis if s is longer.
func clip(s string, n int) string {
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n-len("…")], "") + "…"
}
