package mcpserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/script"
)

var approvalForm = json.RawMessage(`{"type":"object","properties":{"approve":{"type":"boolean","title":"Allow this call","default":false}},"required":["approve"]}`)

// formPatience ends the wait for a form, since a client that has gone never says so.
var formPatience = time.Hour

var errDeclined = errors.New("the user declined")

// person asks a client's user on behalf of one tool call. A way of asking that
// has failed is not tried again, so that the run is parked.
type person struct {
	session     *mcp.ServerSession
	tools       *toolbox.Box
	forms, urls bool
}

func newPerson(session *mcp.ServerSession, tools *toolbox.Box, mayApprove bool) *person {
	p := &person{session: session, tools: tools}
	if params := session.InitializeParams(); params != nil && params.Capabilities != nil && params.Capabilities.Elicitation != nil {
		offers := params.Capabilities.Elicitation
		p.forms, p.urls = mayApprove && (offers.Form != nil || offers.URL == nil), offers.URL != nil
	}
	return p
}

// answer returns the answers that are to be had, by interruption id.
func (p *person) answer(ctx context.Context, open []script.Interruption) map[string]any {
	answers, logins := map[string]any{}, map[string]any{}
	for i, in := range open {
		var answer any
		if in.Answer != nil {
			question := fmt.Sprintf("You answered %s to this call, and that was acted on. Then the run stopped. Go on with it?\n\n%s", in.Answer, approval.Show(in.Function, in.Arguments))
			if p.forms && p.approve(ctx, question) == true {
				answer = *in.Answer
			}
		} else if login, ok := approval.AsLogin(in.Payload); ok {
			if logins[login.Server] == nil {
				logins[login.Server] = p.logIn(ctx, login.Server)
			}
			answer = logins[login.Server]
		} else if p.forms {
			answer = p.approve(ctx, fmt.Sprintf("Allow this call (%d of %d)?\n\n%s", i+1, len(open), approval.Show(in.Function, in.Arguments)))
		}
		if answer != nil {
			answers[in.ID] = answer
		}
	}
	return answers
}

// approve returns true only for a form that was accepted with its box ticked, and
// nil if no valid reply came.
func (p *person) approve(ctx context.Context, question string) any {
	ctx, cancel := context.WithTimeout(ctx, formPatience)
	defer cancel()
	reply, err := p.session.Elicit(ctx, &mcp.ElicitParams{Mode: "form", Message: question, RequestedSchema: approvalForm})
	if err != nil {
		p.forms = false
		return nil
	}
	return reply.Action == "accept" && reply.Content["approve"] == true
}

// logIn returns true once there is a login, false if it is declined, and otherwise nil.
func (p *person) logIn(ctx context.Context, server string) any {
	if p.tools.LoggedIn(server) {
		return true
	}
	if !p.urls {
		return nil
	}
	id := rand.Text()
	err := p.tools.LogIn(ctx, server, func(url string) error {
		reply, err := p.session.Elicit(ctx, &mcp.ElicitParams{
			Mode: "url", ElicitationID: id, URL: url, Message: fmt.Sprintf("Log in to the MCP server %q.", server),
		})
		if err == nil && reply.Action != "accept" {
			return errDeclined
		}
		return err
	})
	switch {
	case errors.Is(err, errDeclined):
		return false
	case err != nil:
		p.urls = false
		return nil
	}
	_ = p.session.NotifyElicitationComplete(ctx, &mcp.ElicitationCompleteParams{ElicitationID: id}) // a courtesy
	return true
}
