package mcpserver

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/protocol"
)

// shownCalls is how many waiting calls a model is told of. A person sees them all.
const shownCalls = 10

func (s *Server) execute(ctx context.Context, session *mcp.ServerSession, code string) codemode.Reply {
	return s.attend(ctx, session, code, func() (*Run, error) { return s.runs.Start(ctx, code) })
}

// attend begins a run, unless the session has stranded one with the same code.
func (s *Server) attend(ctx context.Context, session *mcp.ServerSession, code string, begin func() (*Run, error)) codemode.Reply {
	id, others := s.stranded.take(session, code)
	var reply codemode.Reply
	if id != "" {
		reply = s.pickUp(ctx, session, id)
	} else {
		reply = s.start(ctx, session, code, begin)
	}
	if ctx.Err() != nil && id != "" {
		s.stranded.add(session, code, id)
	}
	for _, id := range others {
		reply.Text += fmt.Sprintf("\n\nAn earlier program was cancelled while it waited for the user, after its earlier calls had had their effects. "+
			"It is parked: to go on with it, call pick_up with {\"id\": %q}.", id)
	}
	return reply
}

func (s *Server) start(ctx context.Context, session *mcp.ServerSession, code string, begin func() (*Run, error)) codemode.Reply {
	run, err := begin()
	if err == nil {
		run, err = s.drive(ctx, session, run)
	}
	if err != nil {
		return refusal("%v", err)
	}
	if run.Ended != nil {
		reply := run.render()
		if missing := s.tools.Missing(code); missing != "" && run.output == nil {
			reply.Text += "\n\n" + missing
		}
		return reply
	}
	if err := s.runs.Park(run); err != nil {
		s.warn("a run cannot be parked: %v", err)
		return refusal("The run had to wait for the user, but could not be kept. Calls before the pause have had their effects.")
	}
	reply := s.waiting(ctx, run)
	if ctx.Err() != nil {
		s.stranded.add(session, code, run.ID)
	}
	return reply
}

func (s *Server) pickUp(ctx context.Context, session *mcp.ServerSession, id string) codemode.Reply {
	run, err := s.runs.Load(ctx, strings.TrimSpace(id))
	if err == nil && run.Misfit != nil {
		return codemode.Reply{Text: fmt.Sprintf("Run %s still waits, and cannot go on here: %v. %s", run.ID, run.Misfit, s.runs.AskUser(run.ID))}
	} else if err == nil {
		run, err = s.drive(ctx, session, run)
	}
	if err != nil {
		return refusal("%v", err)
	} else if run.Ended != nil {
		return run.render()
	}
	return s.waiting(ctx, run)
}

// drive resumes a run for as long as its user answers, and each resume gets somewhere.
func (s *Server) drive(ctx context.Context, session *mcp.ServerSession, run *Run) (_ *Run, err error) {
	for person := newPerson(session, s.tools, s.runs.MayApprove()); run.Ended == nil; {
		answers := person.answer(ctx, run.Open)
		if len(answers) == 0 || ctx.Err() != nil {
			break
		}
		if run, err = s.runs.Resume(ctx, run, answers); err != nil || run.Stalled {
			break
		}
	}
	return run, err
}

// waiting tells the model what its user has to do.
func (s *Server) waiting(ctx context.Context, run *Run) codemode.Reply {
	var text strings.Builder
	fmt.Fprintf(&text, "Run %s is parked. Do not execute the program again: it will go on from where it stopped.\n", run.ID)
	if run.Setback != "" {
		fmt.Fprintf(&text, "The last attempt to go on with it stopped with: %s\n", protocol.Shorten(run.Setback, 500))
	}
	var calls []string
	told := map[string]bool{}
	for _, in := range run.Open {
		login, ok := approval.AsLogin(in.Payload)
		if in.Answer != nil {
			fmt.Fprintf(&text, "The user has answered %s to %s, and that has been acted on.\n", in.Answer, protocol.Shorten(approval.Show(in.Function, in.Arguments), 200))
		} else if !ok {
			calls = append(calls, "  "+protocol.Shorten(approval.Show(in.Function, in.Arguments), 200))
		} else if !told[login.Server] {
			told[login.Server] = true
			text.WriteString(s.askLogin(ctx, login.Server))
		}
	}
	if more := len(calls) - shownCalls; more > 0 {
		calls = append(calls[:shownCalls], fmt.Sprintf("  and %d more", more))
	}
	if len(calls) > 0 {
		fmt.Fprintf(&text, "These calls wait for the user's approval, which you cannot give:\n%s\n%s\n", strings.Join(calls, "\n"), s.runs.AskUser(run.ID))
	}
	if len(calls) == 0 && len(told) == 0 {
		text.WriteString(s.runs.AskUser(run.ID) + "\n")
	}
	fmt.Fprintf(&text, "When the user has done so, call pick_up with {\"id\": %q}.", run.ID)
	return codemode.Reply{Text: text.String()}
}

func (s *Server) askLogin(ctx context.Context, server string) string {
	url, err := s.tools.LoginURL(ctx, server)
	if err != nil {
		s.warn("no login to %q: %v", server, err)
		return fmt.Sprintf("It needs a login to %q, which cannot be started just now.\n", server)
	}
	return fmt.Sprintf("Ask the user to log in to %q by opening this in a browser:\n%s\n", server, url)
}
