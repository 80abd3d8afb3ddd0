package tasks_test

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestTheKeyGoesOnlyToTheModel(t *testing.T) {
	t.Parallel()
	const wrong, own = "sk-wrong-0123456789", "sk-the-servers-own-key"
	padding := strings.Repeat(".", 100) // keeps the key within one piece of the stream
	env := []string{"OPENAI_API_KEY=" + own, "ANTHROPIC_API_KEY=" + own, "ANTHROPIC_AUTH_TOKEN=" + own, "OPENAI_ORG_ID=" + own}
	r := newRig(t, servertest.Options{Env: env}, modeltest.Turns(
		sh("(env; cat /proc/*/environ /proc/*/cmdline) 2>&1 | tee seen"), modeltest.Say(modeltest.Key+padding)))
	var shown []any
	for _, provider := range modeltest.Protocols() {
		n := task()
		if n.Name, n.Model.Provider = provider, provider; provider != modeltest.Anthropic {
			n.Model.BaseURL += "/v1"
		}
		s := open(t, r.agent, create, n)
		done := *s.until("end").Task
		want(t, "the answer", done.Answer, strings.Repeat("*", len(modeltest.Key))+padding)
		contains(t, r.file(done, "seen"), "PATH=")
		shown = append(shown, s.seen, r.file(done, "seen"))
	}

	// A provider quotes a key that it refuses.
	r.setKey(api.NewSecret{Value: wrong, Domains: []string{"model.example"}})
	refused := r.call("unfinished", create, task())
	contains(t, refused.Error, "Incorrect API key: ****")
	keyless := scripted
	keyless.Secret = ""
	contains(t, r.call("unfinished", resume, api.TaskResume{Model: &keyless}).Error, "Incorrect API key")

	log := items[any](r, "/v1/audit?limit=1000")
	contains(t, log, "model.example")
	shown = append(shown, refused, log, items[any](r, "/v1/secrets"))
	for _, snapshot := range items[api.Snapshot](r, "/v1/snapshots") {
		shown = append(shown, string(r.agent.Do(t, "GET /v1/snapshots/"+snapshot.ID+"/diff", nil).Body))
	}
	for _, req := range r.model.Requests() {
		want(t, "the server's own key was sent", strings.Contains(text(req.Header), own), false)
	}
	r.Stop()
	all := text(shown) + r.Log()
	want(t, "the search finds the journals", testkit.FilesWith(r.Home, `"reply":{"role":"assistant"`) != nil, true)
	for _, key := range []string{modeltest.Key, wrong, own} {
		want(t, key+" is somewhere", strings.Contains(all, key) || testkit.FilesWith(r.Home, key) != nil, false)
	}
}

func TestARunningTaskLosesADeletedKey(t *testing.T) {
	t.Parallel()
	deleted := make(chan struct{})
	reply := sh(":")
	reply.Hang = deleted
	r := turns(t, reply, modeltest.Say("done"))
	s := open(t, r.agent, create, task())
	r.awaitRequests(1)
	servertest.Call[any](t, r.Client, "DELETE /v1/secrets/MODEL_KEY", nil)
	close(deleted)
	contains(t, s.until("end").Task.Error, "not the name of one")
	want(t, "the model's turns", r.asked(), []int{0})
	r.setKey(api.NewSecret{Value: modeltest.Key, Domains: []string{"other.example"}})
	r.agent.Refused(t, api.Forbidden, "do not cover model.example", resume, nil)
	r.setKey(api.NewSecret{Value: modeltest.Key, Domains: []string{"model.example"}})
	r.call("completed", resume, nil)
}
