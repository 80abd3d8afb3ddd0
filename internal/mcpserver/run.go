package mcpserver

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/script"
)

// shownCalls is how many waiting calls a model is told of. A person sees them all.
const shownCalls = 10

func (s *Server) execute(ctx context.Context, session *mcp.ServerSession, code string) codemode.Reply {
	id, others := s.stranded.take(session, code)
	var reply codemode.Reply
	if id != "" {
		reply = s.pickUp(ctx, session, id)
	} else {
		reply = s.start(ctx, session, code)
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

func (s *Server) start(ctx context.Context, session *mcp.ServerSession, code string) codemode.Reply {
	res := s.tools.Run(ctx, script.Request{Source: code})
	run, person := &home.Parked{}, newPerson(session, s.tools)
	for run.Note(res); res.Status == script.StatusInterrupted; run.Note(res) {
		answers := person.answer(ctx, res.Interruptions)
		if len(answers) == 0 || ctx.Err() != nil {
			reply := s.park(ctx, run, res.Interruptions)
			if ctx.Err() != nil && !reply.IsError {
				s.stranded.add(session, code, run.ID)
			}
			return reply
		}
		res = s.tools.Resume(ctx, script.ResumeRequest{Continuation: res.Continuation, Answers: answers})
	}
	reply := render(run, res)
	if missing := s.tools.Missing(code); missing != "" {
		reply.Text += "\n\n" + missing
	}
	return reply
}

func (s *Server) pickUp(ctx context.Context, session *mcp.ServerSession, id string) codemode.Reply {
	run, err := home.LoadParked(ctx, s.runner, strings.TrimSpace(id))
	if err != nil {
		return refusal("%v", err)
	}
	if run.State.Resumed != nil {
		return render(run, run.State.Resumed)
	}
	open := run.State.Interruptions
	if err := s.tools.Fits(run.State); err != nil {
		return codemode.Reply{Text: fmt.Sprintf("Run %s still waits, and cannot go on here: %v. %s", run.ID, err, askUser(run.ID))}
	}
	for person := newPerson(session, s.tools); ; {
		answers := person.answer(ctx, open)
		if len(answers) == 0 || ctx.Err() != nil {
			return s.waiting(ctx, run, open)
		}
		res := s.tools.Resume(ctx, script.ResumeRequest{Continuation: run.Continuation, Answers: answers})
		if err := run.Update(res); err != nil {
			s.warn("the logs of run %s cannot be kept: %v", run.ID, err)
		}
		switch res.Status {
		case script.StatusCompleted:
			return render(run, res)
		case script.StatusFailed:
			return s.afterFailure(ctx, run, res)
		}
		open = res.Interruptions
	}
}

// afterFailure tells a resume that failed from a run that did: the run may still
// wait, or have been taken further by someone else.
func (s *Server) afterFailure(ctx context.Context, run *home.Parked, res *script.Result) codemode.Reply {
	switch now, err := home.LoadParked(ctx, s.runner, run.ID); {
	case err != nil:
		return render(run, res)
	case now.State.Resumed != nil:
		return render(now, now.State.Resumed)
	default:
		return s.waiting(ctx, now, now.State.Interruptions)
	}
}

// render gives the end of a run with the logs from before its pauses.
func render(run *home.Parked, res *script.Result) codemode.Reply {
	res.Logs = run.Logs
	return codemode.Render(res, 0)
}

func (s *Server) park(ctx context.Context, run *home.Parked, open []script.Interruption) codemode.Reply {
	if err := run.Save(); err != nil {
		s.warn("a run cannot be parked: %v", err)
		return refusal("The run had to wait for the user, but could not be kept. Calls before the pause have had their effects.")
	}
	return s.waiting(ctx, run, open)
}

// waiting tells the model what its user has to do.
func (s *Server) waiting(ctx context.Context, run *home.Parked, open []script.Interruption) codemode.Reply {
	var text strings.Builder
	fmt.Fprintf(&text, "Run %s is parked. Do not execute the program again: it will go on from where it stopped.\n", run.ID)
	if run.Setback != "" {
		fmt.Fprintf(&text, "The last attempt to go on with it stopped with: %s\n", protocol.Shorten(run.Setback, 500))
	}
	var calls []string
	told := map[string]bool{}
	for _, in := range open {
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
		fmt.Fprintf(&text, "These calls wait for the user's approval, which you cannot give:\n%s\n%s\n", strings.Join(calls, "\n"), askUser(run.ID))
	}
	if len(calls) == 0 && len(told) == 0 {
		text.WriteString(askUser(run.ID) + "\n")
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

func askUser(id string) string {
	text := "Ask the user to answer in a terminal of their own, with: paddock resume " + id
	if dir := os.Getenv("PADDOCK_HOME"); dir != "" {
		text += " (with PADDOCK_HOME set to " + dir + ")"
	}
	return text
}
