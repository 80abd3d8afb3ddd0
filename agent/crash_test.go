package agent_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/snapshot"
)

const crashRounds = 6

// harness is a task that runs in a process of its own.
type harness struct {
	Backend     local.Config
	Store, Name string
	World       outside
}

func init() {
	inChild = func() {
		var h harness
		if err := errors.Join(json.Unmarshal([]byte(os.Getenv("PADDOCK_TEST_HARNESS")), &h), h.run()); err != nil {
			log.Fatal(err)
		}
	}
}

// run prints a line for each event, and the turn of each request.
func (h *harness) run() error {
	backend, err := local.New(h.Backend)
	store, unopened := snapshot.Open(snapshot.Config{Dir: h.Store})
	manifest, unread := sandbox.NewManifest("", fstest.MapFS{"log": {Data: []byte("0\n")}}, nil)
	if err := errors.Join(err, unopened, unread); err != nil {
		return err
	}
	defer func() { _ = backend.Close() }()
	var turns [][]agent.ToolCall
	for i := 1; i <= crashRounds; i++ {
		turns = append(turns,
			turn("sh", field("script", fmt.Sprintf("echo %d >>log; sleep 0.005; echo %[1]d >>log", i)), "pay", fmt.Sprintf(`{"to":"a%d"}`, i)),
			programTurn(fmt.Sprintf(`await sandbox.sh({script: "echo p%d >>programs"}); return await bank.pay({to: "b%[1]d"})`, i)))
	}
	_, err = agent.Run(context.Background(), backend, agent.Task{
		Prompt: "Work.",
		Model: modelFunc(func(ctx context.Context, req agent.Request) (agent.Response, error) {
			fmt.Println("request", len(req.Messages)/2)
			return plays(append(turns, shTurn("cat log"), shTurn("touch programs; cat programs"))...)(ctx, req)
		}),
		Capabilities: []agent.Capability{bareShell(), h.World.payments(),
			agent.CodeMode(agent.CodeModeConfig{Tools: []codemode.Tool{h.World.tool("bank.pay")}, GuestPath: h.Backend.GuestPath})},
		Sandbox: sandbox.Config{Name: h.Name, Manifest: manifest, Snapshots: sandbox.SnapshotConfig{Store: store}},
		Observe: func(e agent.Event) {
			if e.Call != nil {
				fmt.Println(e.Kind, e.Call.ID)
			} else {
				fmt.Println(e.Kind)
			}
		},
	})
	return err
}

// runUntil kills the harness some time after it has printed so many lines.
func (h *harness) runUntil(t *testing.T, count int, delay time.Duration) (lines []string, finished bool) {
	config, _ := json.Marshal(h)
	cmd := exec.Command(os.Args[0])
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "PADDOCK_TEST_HARNESS="+string(config)), &stderr
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for scanner := bufio.NewScanner(stdout); ; lines = append(lines, scanner.Text()) {
		if len(lines) == count {
			time.AfterFunc(delay, func() { _ = cmd.Process.Kill() })
		}
		if !scanner.Scan() {
			break
		}
	}
	if err := cmd.Wait(); stderr.Len() > 0 {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return lines, cmd.ProcessState.Success()
}

func TestKillingTheHarnessAnywhere(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			h := harness{localtest.Config(t), t.TempDir(), fmt.Sprint("killed-", seed), newOutside(t)}
			store, _ := snapshot.Open(snapshot.Config{Dir: h.Store})
			destroy := func() error {
				return sandbox.Remove(context.Background(), localtest.Backend(t), h.Name, sandbox.RemoveOptions{Store: store})
			}
			t.Cleanup(func() { _ = destroy() })
			var seen []string
			kills := -1
			for finished := false; !finished; kills++ {
				var lines []string
				count, delay := random.IntN(8), time.Duration(random.IntN(10_000))*time.Microsecond
				if count == 0 {
					delay *= 10 // into the opening of the sandbox
				}
				lines, finished = h.runUntil(t, count, delay)
				if seen = append(seen, lines...); random.IntN(3) == 0 {
					_ = destroy() // it may not exist yet
				}
			}

			done, request := map[string]bool{}, ""
			for _, line := range seen {
				switch kind, id, _ := strings.Cut(line, " "); {
				case done[line]:
					t.Errorf("a finished step was repeated: %s", line)
				case kind == "request":
					request = line
				case kind == "reply":
					done[request] = true
				case kind == "result":
					done["call "+id] = true
				}
			}
			res, err := agent.Inspect(t.Context(), store, h.Name)
			if err != nil || kills == 0 {
				t.Fatalf("after %d kills: %v", kills, err)
			}
			told, paid := strings.Split(res.Answer, "\n"), h.World.words()
			var programs []string
			for i := range crashRounds {
				for j, to := range []string{fmt.Sprint("a", i+1), fmt.Sprint("b", i+1)} {
					result, times := told[3*i+1+j], len(slices.DeleteFunc(slices.Clone(paid), func(s string) bool { return s != to }))
					if times > 1 || strings.Contains(result, "paid "+to) && times != 1 || !strings.Contains(result, "paid "+to) && !strings.Contains(result, "unknown") {
						t.Errorf("%s was paid %d times, and the model was told: %s", to, times, result)
					} else if j == 1 && result == "paid "+to {
						programs = append(programs, fmt.Sprint("p", i+1))
					}
				}
			}
			if len(programs) == 0 {
				programs = []string{"(no output)"}
			}
			if got, want := told[3*crashRounds:], []string{"0 1 1 2 2 3 3 4 4 5 5 6 6", strings.Join(programs, " ")}; !slices.Equal(got, want) {
				t.Errorf("after %d kills the files have %q, want %q", kills, got, want)
			}
			t.Logf("%d kills", kills)
		})
	}
}

func TestDestroyingTheSandboxInARun(t *testing.T) {
	var current *sandbox.Sandbox
	attempts := map[string]int{}
	wreck := agent.Func("wreck", "", func(ctx context.Context, sb *sandbox.Sandbox, in payment) (agent.Output, error) {
		current = sb
		if _, err := sb.Run(ctx, sandbox.Shell("echo "+in.To+" >>f")); err != nil {
			return agent.Output{}, err
		}
		switch attempts[in.To]++; {
		case in.To == "always", in.To == "destroyed" && attempts[in.To] == 1:
			return agent.Output{}, sb.Destroy(ctx)
		case in.To == "closed" && attempts[in.To] == 1:
			return agent.Output{}, sb.Close()
		}
		return agent.Output{Text: in.To}, nil
	})
	wreck.Idempotent = true
	model := plays(turn("wreck", `{"to":"closed"}`, "wreck", `{"to":"destroyed"}`, "wreck", `{"to":"always"}`, "wreck", `{"to":"last"}`), shTurn("cat f"))
	task := newTask(t, modelFunc(func(ctx context.Context, req agent.Request) (agent.Response, error) {
		if len(req.Messages) == 3 { // while the model thinks
			if !strings.Contains(req.Messages[2].Text, "restarted") {
				t.Errorf("the model is not told: %+v", req.Messages[2])
			}
			if err := current.Destroy(ctx); err != nil {
				t.Error(err)
			}
		}
		return model(ctx, req)
	}), agent.Capability{Name: "wreck", Tools: []agent.Tool{wreck}})
	var restores int
	task.Observe = func(e agent.Event) {
		if e.Kind == agent.EventRestore {
			restores++
		}
	}
	wantAnswer(t, task, "closed\ndestroyed\nThe sandbox was lost each of the 3 times that this call was made. The sandbox's files are back at the last saved step.\nlast\nclosed destroyed last")
	if restores != 6 {
		t.Errorf("%d restores", restores)
	}
}

func TestOldStepsArePruned(t *testing.T) {
	task := newTask(t, plays(slices.Repeat(shTurn("echo >>f"), 45)))
	res := runTo(t, task, agent.StatusCompleted)
	if kept, err := task.Sandbox.Snapshots.Store.List(t.Context(), "task:"+task.Sandbox.Name); err != nil || len(kept) < 20 || len(kept) > 31 || changedPaths(res) != "f" {
		t.Errorf("%d snapshots, %v; changes: %s", len(kept), err, changedPaths(res))
	}
}

func TestFilesThatCannotBeSavedAreTakenBack(t *testing.T) {
	task := newTask(t, plays(shTurn("touch kept"), shTurn("touch $(seq 300)"), shTurn("ls")))
	store, _ := snapshot.Open(snapshot.Config{Dir: t.TempDir(), Limits: snapshot.Limits{Entries: 200}})
	task.Sandbox.Snapshots.Store = store
	if told := strings.Split(runTo(t, task, agent.StatusCompleted).Answer, "\n"); !strings.Contains(told[1], "cannot be saved") || told[2] != "kept" {
		t.Errorf("got %.300q", told)
	}
	removeSandbox(t, task)
}

func TestARebuiltSandboxHasTheLatestPolicy(t *testing.T) {
	policy := agent.Func("policy", "", func(_ context.Context, sb *sandbox.Sandbox, _ struct{}) (agent.Output, error) {
		data, err := json.Marshal(sb.Policy())
		return agent.Output{Text: string(data)}, err
	})
	task := newTask(t, plays(shTurn("touch f"), turn("policy", "")), agent.Capability{Name: "policy", Tools: []agent.Tool{policy}})
	task.Limits.Turns = 1
	for _, domain := range []string{"old.test", "new.test"} {
		var err error
		if task.Sandbox.Egress.Policy, err = egress.ParsePolicy([]byte(`{"allow": ["` + domain + `"]}`)); err != nil {
			t.Fatal(err)
		} else if _, err := agent.Run(t.Context(), localtest.Backend(t), task); !errors.Is(err, agent.ErrLimit) {
			t.Fatal(err)
		}
	}
	removeSandbox(t, task)
	task.Limits, task.Sandbox.Egress = agent.Limits{}, egress.Config{}
	if res := runTo(t, task, agent.StatusCompleted); !strings.Contains(res.Answer, "new.test") {
		t.Errorf("got %s", res.Answer)
	}
}
