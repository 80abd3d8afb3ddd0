package server_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

type operation struct {
	Route, OperationID, Description string
	Parameters                      []struct {
		Name, In string
		Required bool
	}
}

// operations lists every route in the OpenAPI document, so that a new one cannot go untested.
func operations(t *testing.T, s *servertest.Server) (all []operation) {
	document := servertest.Call[struct {
		Paths map[string]map[string]operation
	}](t, servertest.Client{URL: s.URL}, "GET /v1/openapi.json", nil)
	for _, path := range slices.Sorted(maps.Keys(document.Paths)) {
		for method, op := range document.Paths[path] {
			op.Route = strings.ToUpper(method) + " " + path
			all = append(all, op)
		}
	}
	if len(all) < 50 {
		t.Fatalf("the document has %d operations", len(all))
	}
	return all
}

var wildcard = regexp.MustCompile(`\{\w+\}`)

func (op operation) fill(t *testing.T, values map[string]string) string {
	route := wildcard.ReplaceAllStringFunc(op.Route, func(name string) string {
		if values[name] == "" {
			t.Fatalf("%s: the test has no value for %s", op.Route, name)
		}
		return values[name]
	})
	for _, p := range op.Parameters {
		if p.In == "query" && p.Required {
			route += "?" + p.Name + "=f"
		}
	}
	return route
}

// bodies are valid for the routes that need more than {}.
var bodies = map[string]string{
	"commands": `{"shell":"rm f"}`, "processes": `{"shell":"rm f"}`, "signal": `{"signal":9}`, "resize": `{"cols":1,"rows":1}`,
	"cells": `{"code":"1"}`, "move": `{"from":"f","to":"g"}`, "patches": `{"patch":"x"}`, "renew": `{"timeoutSeconds":1}`,
	"rollback": `{"snapshot":"x"}`, "policy": `{"policy":"allow-all"}`, "{approval}": `{"approved":true}`, "input": `{"text":"x"}`,
	"{secret}": `{"value":"a value of its own","domains":["example.com"]}`, "keys": `{"role":"agent"}`, "runs": `{"source":"return 1"}`,
	"tasks": `{"name":"private-task","prompt":"p","model":{"provider":"openai","name":"m","secret":"PRIVATE_NAME"}}`,
}

func (op operation) body() any {
	if body, ok := bodies[op.Route[strings.LastIndex(op.Route, "/")+1:]]; ok && op.Route[0] == 'P' {
		return body
	}
	return nil
}

func TestTenantsShareNothingOnAnyRoute(t *testing.T) {
	t.Parallel()
	model := modeltest.NewKeyless(t, modeltest.Turns(modeltest.Say("a private answer")))
	s := servertest.Start(t, servertest.Options{Args: []string{"--resolve", "model.example=" + strings.TrimPrefix(model.BaseURL(modeltest.Anthropic), "http://")}})
	owner, stranger := s.Tenant(t), s.Tenant(t)
	box := owner.Sandbox(t, api.NewSandbox{Name: "private-box"})
	owner.Sh(t, box, "echo private > f")
	servertest.Call[any](t, owner, "POST "+box+"/processes", api.Command{Shell: "sleep 600"})
	servertest.Call[any](t, owner, "PUT /v1/secrets/PRIVATE_NAME", bodies["{secret}"])
	run := servertest.Call[api.Run](t, owner, "POST /v1/runs", api.NewRun{Tools: "demo", Source: `await shop.sendEmail({to: 'a@example.com', subject: 's', body: 'b'})`})
	task := servertest.Call[api.Task](t, owner, "POST /v1/tasks", api.NewTask{Name: "private-task", Prompt: "p", Model: api.Model{Provider: "anthropic", Name: "m", BaseURL: "http://model.example"}})
	want(t, "the task's answer", task.Answer, "a private answer")
	key := servertest.Call[api.Identity](t, owner, "GET /v1/me", nil).Key
	snapshot := servertest.Call[api.Snapshot](t, owner, "POST "+box+"/snapshots", nil).ID
	owned := map[string]string{
		"{sandbox}": describe(t, owner, box).ID, "{snapshot}": snapshot, "{run}": run.RunID, "{approval}": run.Interruptions[0].Approval,
		"{secret}": "PRIVATE_NAME", "{key}": key.ID, "{tenant}": key.Tenant, "{task}": task.ID,
	}
	values := map[string]string{"{process}": "1", "{patch}": "1", "{port}": "80"}
	maps.Copy(values, owned)
	byName := maps.Clone(values)
	byName["{sandbox}"], byName["{task}"] = "private-box", "private-task"
	state := func() (all string) {
		for _, path := range []string{"/v1/sandboxes", box + "/policy", box + "/processes", box + "/files?path=f", "/v1/snapshots", "/v1/secrets", "/v1/keys", "/v1/approvals", "/v1/tasks", "/v1/tasks/private-task"} {
			all += string(owner.Do(t, "GET "+path, nil).Body)
		}
		return all
	}
	before := state()

	for _, op := range operations(t, s) {
		switch {
		case op.Route == "PUT /v1/secrets/{secret}": // which makes one of the stranger's own
		case strings.HasSuffix(op.Description, "Roles: operator."):
			stranger.Refused(t, api.Forbidden, "operator", op.fill(t, values), op.body())
		case wildcard.MatchString(op.Route):
			stranger.Refused(t, api.NotFound, "", op.fill(t, values), op.body())
			stranger.Refused(t, api.NotFound, "", op.fill(t, byName), op.body())
		default:
			a := stranger.Do(t, op.fill(t, values), op.body())
			for _, text := range owned {
				if strings.Contains(string(a.Body), text) || a.Status >= http.StatusInternalServerError {
					t.Errorf("%s: %d %s", op.Route, a.Status, a.Body)
				}
			}
		}
	}

	// Ids can also come in a body or a query.
	mine := stranger.Sandbox(t, api.NewSandbox{Name: "private-box"})
	for _, ref := range []string{snapshot, snapshot[:8], key.Tenant + "." + owned["{sandbox}"], "../" + key.Tenant + "/" + snapshot} {
		stranger.Refused(t, api.NotFound, "", "POST /v1/sandboxes", api.NewSandbox{From: ref})
		stranger.Refused(t, api.NotFound, "", "POST "+mine+"/rollback", api.Rollback{Snapshot: ref})
	}
	stranger.Refused(t, api.NotFound, "", "GET "+mine+"/changes?since="+snapshot, nil)
	stranger.Refused(t, api.NotFound, "", "GET "+mine+"/diff?since="+snapshot, nil)
	stranger.Refused(t, api.Invalid, "PRIVATE_NAME", "PUT "+mine+"/policy", api.NewPolicy{Policy: injecting("example.com", "PRIVATE_NAME")})
	stranger.Refused(t, api.Invalid, "not the name of one that the tenant has", "POST /v1/tasks", bodies["tasks"])
	for _, query := range []string{"/v1/snapshots?sandbox=", "/v1/audit?subject="} {
		var list api.List[any]
		if a := stranger.Do(t, "GET "+query+owned["{sandbox}"], nil); json.Unmarshal(a.Body, &list) != nil || len(list.Items) > 0 {
			t.Errorf("%s: %s", query, a.Body)
		}
	}
	servertest.Call[any](t, stranger, "PUT /v1/secrets/PRIVATE_NAME", bodies["{secret}"])
	want(t, "what the owner has", state(), before)
}

func TestEveryRouteChecksTheKeyAndItsRole(t *testing.T) {
	t.Parallel()
	s := servertest.Shared(t)
	admin := s.Tenant(t)
	agent, approver := admin.As(t, api.Agent), admin.As(t, api.Approver)
	under := func(op operation, prefixes ...string) bool {
		_, path, _ := strings.Cut(op.Route, " ")
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(path, p) })
	}
	for _, op := range operations(t, s) {
		route := wildcard.ReplaceAllString(op.Route, "1")
		servertest.Client{URL: s.URL}.Refused(t, api.Unauthorized, "send an API key", route, op.body())
		servertest.Client{URL: s.URL, Key: "e2b_" + strings.Repeat("0", 40)}.Refused(t, api.Unauthorized, "not a key", route, op.body())
		if under(op, "/v1/approvals", "/v1/audit", "/v1/keys", "/v1/tenants", "/v1/secrets/", "/metrics") {
			agent.Refused(t, api.Forbidden, "role agent", route, op.body())
		}
		if !under(op, "/v1/approvals", "/v1/audit", "/v1/me") {
			approver.Refused(t, api.Forbidden, "role approver", route, op.body())
		}
	}
}
