package tasks_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

// The server's folder in testdata/format1 must open for ever, so it is never made again. Its
// task waits for an approval that was given 200 years, and its sandbox was deleted.
func TestATaskOfFormat1(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	check(t, os.CopyFS(filepath.Join(home, "server"), os.DirFS("testdata/format1")))
	r := newRig(t, servertest.Options{Home: home, Env: []string{"PADDOCK_API_KEY=e2b_f1f1f1f1"}},
		modeltest.Turns(modeltest.Say("the first turn was asked for again"), modeltest.Say("done")))
	r.answer(r.call("interrupted", show, nil), 0, yes)
	done := r.call("completed", resume, nil)
	asked := r.model.Requests()[0]
	want(t, "the work", []any{done.Answer, r.file(done, "f"), asked.MaxTokens, len(asked.Tools)}, []any{"done", "work\nhello\n", 777, 2})
	contains(t, asked.Instructions, "Be brief.")
	contains(t, servertest.Call[api.Policy](t, r.agent, "GET /v1/sandboxes/"+done.Sandbox+"/policy", nil), "example.com")
	servertest.Call[any](t, r.agent, "DELETE /v1/tasks/job", nil)
}
