package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/protocol"
)

// What is shown of a call and of its result.
const (
	shownLines = 12
	shownWidth = 300
)

// The margins. Every line of the model's or the sandbox's has one, so none can pass for Paddock's.
const (
	promptMargin = "# "
	modelMargin  = "| "
	callMargin   = "> "
	resultMargin = "    "
	errorMargin  = "  ! "
)

// steps shows a run as it happens.
type steps struct {
	session  *session
	progress *progress // until the first event
	opened   bool
	// midLine says that the model's line is unfinished, and streamed that its reply has been shown.
	midLine, streamed bool
}

// newSteps takes nil unless the sandbox is about to be opened here.
func newSteps(s *session) *steps {
	v := &steps{session: s}
	if s != nil {
		v.progress = startProgress()
		s.config.Progress = v.progress.report
	}
	return v
}

// close leaves the terminal at the start of a line. Events may follow.
func (v *steps) close() {
	if v.progress != nil {
		v.progress.stop()
		v.progress = nil
	}
	if v.midLine {
		v.write("\n")
		v.midLine = false
	}
}

func (v *steps) write(text string) { fmt.Fprint(os.Stderr, approval.Inert(text)) }

func (v *steps) show(e agent.Event) {
	if e.Kind == agent.EventText || e.Kind == agent.EventReply && !v.streamed {
		v.say(e.Text)
		if v.streamed = true; e.Kind == agent.EventText {
			return
		}
	}
	v.close()
	v.streamed = false
	switch e.Kind {
	case agent.EventOpen:
		if !v.opened {
			reportOpened(v.session, e.Sandbox)
		}
		v.opened = true
	case agent.EventCall:
		v.write(callMargin + oneLine(e.Call.Name+" "+e.Call.Arguments) + "\n")
	case agent.EventResult:
		v.result(*e.Output)
		if e.Err != nil {
			warn("%s", oneLine(e.Call.Name+": "+e.Err.Error()))
		}
	case agent.EventRetry:
		warn("trying the model again: %s", oneLine(e.Err.Error()))
	case agent.EventCompaction:
		warn("the conversation has been replaced by a summary")
	case agent.EventRestore:
		why := ""
		if e.Err != nil {
			why = ": " + oneLine(e.Err.Error())
		}
		warn("the sandbox is back at the last finished step%s", why)
	}
}

func (v *steps) say(text string) {
	for line := range strings.Lines(text) {
		if !v.midLine {
			v.write(modelMargin)
		}
		v.write(line)
		v.midLine = !strings.HasSuffix(line, "\n")
	}
}

func (v *steps) result(out agent.Output) {
	lines := strings.FieldsFunc(out.Text, func(r rune) bool { return r == '\n' })
	if more := len(lines) - shownLines; more > 1 {
		lines = append(append(lines[:shownLines/2:shownLines/2], fmt.Sprintf("[%d more lines]", more)), lines[len(lines)-shownLines/2:]...)
	}
	for _, image := range out.Images {
		lines = append(lines, fmt.Sprintf("[%s, %d bytes]", image.MIMEType, len(image.Data)))
	}
	margin := resultMargin
	if out.IsError {
		margin = errorMargin
	}
	for _, line := range lines {
		v.write(margin + oneLine(strings.TrimSuffix(line, "\r")) + "\n")
	}
}

func oneLine(text string) string {
	return strings.ReplaceAll(protocol.Shorten(text, shownWidth), "\n", `\n`)
}

// replay shows a stored conversation as its run did.
func replay(messages []agent.Message) {
	v := newSteps(nil)
	var calls []agent.ToolCall // those that have no result yet
	for _, m := range messages {
		for _, result := range m.Results[:min(len(m.Results), len(calls))] {
			v.show(agent.Event{Kind: agent.EventCall, Call: &calls[0]})
			v.result(result.Output)
			calls = calls[1:]
		}
		if m.Role == agent.RoleAssistant {
			v.show(agent.Event{Kind: agent.EventReply, Text: m.Text})
			calls = m.Calls
			continue
		}
		for line := range strings.Lines(m.Text) {
			v.write(promptMargin + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
}
