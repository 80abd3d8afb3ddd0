package runs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func children(t *testing.T, parent int) (pids []int) {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	check(t, err)
	for _, list := range lists {
		data, _ := os.ReadFile(list) // The thread may have ended.
		for field := range strings.FieldsSeq(string(data)) {
			pid, err := strconv.Atoi(field)
			check(t, err)
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestTenantsShareNoWorker(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Env: []string{"GOMAXPROCS=2"}}) // So eight scripts compute at once.
	m := teamOf(t, s.Client)
	freeze := func() {
		for _, pid := range children(t, s.PID()) {
			_ = syscall.Kill(pid, syscall.SIGSTOP) // It may have ended.
			t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
		}
	}

	// A worker that has served one tenant would now hang the next.
	wantValue(t, m.run(api.NewRun{Source: `return 1`}), "1")
	freeze()
	wantValue(t, teamOf(t, s.Tenant(t)).run(api.NewRun{Source: `return 2`}), "2")
	want(t, m.run(api.NewRun{Source: `return 1`, Limits: api.RunLimits{TimeoutMS: 200}}), `"code":"timeout"`)

	// Frozen workers take their turns to compute for good, as endless loops would.
	hog := s.Tenant(t)
	var calls []func()
	for range 8 {
		c := dial(t, hog)
		c.send(api.Message{Type: "run", Functions: functions("f"), Run: &api.NewRun{Source: `await f()`, Limits: api.RunLimits{TimeoutMS: 300_000}}})
		call := c.next("call")
		calls = append(calls, func() { c.reply(call, "return", "1") })
	}
	freeze()
	for _, reply := range calls {
		reply()
	}
	testkit.Eventually(t, "the tenant's own next run finds no turn", func() bool {
		return post(hog, "/v1/runs", api.NewRun{Limits: api.RunLimits{TimeoutMS: 200}}) == 429
	})
	wantValue(t, teamOf(t, s.Tenant(t)).run(api.NewRun{Source: `return 3`}), "3")
}
