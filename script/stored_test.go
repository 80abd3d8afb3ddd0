package script_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/pgstore"
)

// eachDatabase gives a test the address of a real database, and a store on it.
func eachDatabase(t *testing.T, test func(t *testing.T, address string, store script.Store)) {
	t.Run("SQLite", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "db")
		test(t, path, openSQLite(t, path))
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		url := storetest.StartPostgres(t)
		store, err := pgstore.Open(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = store.Close() }()
		test(t, url, store)
	})
}

// resumer is a process of testdata/hosts/resumer that is ready to resume.
type resumer struct {
	*exec.Cmd
	begin io.Closer
	out   *bufio.Scanner
}

func startResumer(t *testing.T, address string, res *script.Result, lease time.Duration) resumer {
	cmd := exec.Command(testkit.Build(t, "script/testdata/hosts/resumer"),
		address, res.Continuation, res.Interruptions[0].ID, lease.String(), testkit.Build(t, "cmd/paddock-guest"))
	cmd.Stderr = os.Stderr
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	r := resumer{cmd, stdin, bufio.NewScanner(stdout)}
	if !r.out.Scan() || r.out.Text() != "ready" {
		t.Fatalf("the resumer said %q", r.out.Text())
	}
	return r
}

// lines returns up to n of the lines that the process prints: effects, then its end.
func (r resumer) lines(n int) (lines []string) {
	for len(lines) < n && r.out.Scan() {
		lines = append(lines, r.out.Text())
	}
	return lines
}

func TestOneOfFiftyResumesProceeds(t *testing.T) {
	eachDatabase(t, func(t *testing.T, address string, store script.Store) {
		res := mustRun(t, newRunner(t, pausable(store)), script.Request{Source: `await ask('refund'); return await work('mail')`, Functions: new(world).functions()})
		var all []resumer
		for range 50 {
			all = append(all, startResumer(t, address, res, time.Minute))
		}
		for _, r := range all {
			r.begin.Close()
		}
		count := map[string]int{}
		for _, r := range all {
			for _, line := range r.lines(10) {
				count[line]++
			}
		}
		if want := `map[effect mail:1 effect refund:1 refused:49 value "mail":1]`; fmt.Sprint(count) != want {
			t.Errorf("got %v, want %s", count, want)
		}
	})
}

func TestResumeSurvivesKills(t *testing.T) {
	const source = `
		const outcomes = {}, note = (f, name) => f(name).then(() => 'ok', e => e.name).then(o => { outcomes[name] = o })
		await note(ask, 'refund')
		for (let i = 0; i < 12; i++) {
			await note(work, 'alone' + i)
			await Promise.all([note(work, 'left' + i), note(safe, 'safe' + i), note(work, 'right' + i), new Promise(r => setTimeout(r, 1))])
			await note(safe, 'safe-' + i + '-' + Math.random() + '-' + Date.now())
		}
		return outcomes`
	eachDatabase(t, func(t *testing.T, address string, store script.Store) {
		runner, random := newRunner(t, pausable(store)), rand.New(rand.NewPCG(7, 7))
		functions := new(world).functions()
		functions["safe"] = functions["work"]
		kills, unknown, repeated := 0, 0, 0
		for range 3 {
			res := mustRun(t, runner, script.Request{Source: source, Functions: functions})
			effects := map[string]int{}
			var paused *script.PausedRun
			for paused == nil || paused.Resumed == nil {
				r := startResumer(t, address, res, 40*time.Millisecond)
				r.begin.Close()
				lines := r.lines(random.IntN(10))
				time.Sleep(time.Duration(random.IntN(1<<random.IntN(17))) * time.Microsecond)
				kill(t, r.Process.Pid)
				for _, line := range append(lines, r.lines(1000)...) {
					effects[line]++
					if strings.HasPrefix(line, "error") {
						t.Fatal(line)
					}
				}
				var err error
				if paused, err = runner.Inspect(t.Context(), res.Continuation, ""); err != nil {
					t.Fatal(err)
				}
				kills++
			}
			var outcomes map[string]string
			if err := paused.Resumed.Decode(&outcomes); err != nil || len(outcomes) != 61 {
				t.Fatal(outcomes, err)
			}
			for _, call := range paused.Resumed.Calls {
				name := strings.Trim(call.Arguments.String(), `[]"`)
				switch times := effects["effect "+name]; {
				case call.Function == "safe" && call.Status == script.CallCompleted && outcomes[name] == "ok" && times >= 1:
					repeated += times - 1
				case call.Function != "safe" && call.Status == script.CallCompleted && outcomes[name] == "ok" && times == 1:
				case call.Function != "safe" && call.Status == script.CallUnknown && outcomes[name] == "OutcomeUnknownError" && times <= 1:
					unknown++
				default:
					t.Errorf("%s is %s, the program saw %q, and it had %d effects", name, call.Status, outcomes[name], times)
				}
				delete(effects, "effect "+name)
			}
			for line := range effects {
				if strings.HasPrefix(line, "effect") {
					t.Errorf("the run has no call for %q", line)
				}
			}
		}
		// A kill cuts off at most the calls in flight.
		if t.Logf("%d kills, %d unknown, %d repeated", kills, unknown, repeated); unknown == 0 || repeated == 0 || unknown+repeated > 3*kills {
			t.Error("the kills did not land as expected")
		}
	})
}

func TestStoredContinuationIsUsedOnce(t *testing.T) {
	var w world
	runner := newRunner(t, pausable(openSQLite(t, filepath.Join(t.TempDir(), "db"))))
	res := mustRun(t, runner, script.Request{Source: `await ask('a'); console.log('between'); await ask('b'); throw new Error('end')`, Functions: w.functions()})
	for range 2 {
		req := answering(res, w.functions())
		next, _ := runner.Resume(t.Context(), req)
		if _, err := runner.Resume(t.Context(), req); !errors.Is(err, script.ErrAlreadyResumed) || !errors.Is(err, script.CodeContinuation) {
			t.Errorf("a second resume gave %v", err)
		}
		paused, err := runner.Inspect(t.Context(), res.Continuation, "")
		if err != nil {
			t.Fatal(err)
		}
		summary := func(r *script.Result) string {
			return fmt.Sprint(r.RunID, r.Status, r.Error, r.Continuation, r.Interruptions, r.Logs, len(r.Calls))
		}
		if summary(paused.Resumed) != summary(next) || fmt.Sprint(paused.Interruptions) != fmt.Sprint(res.Interruptions) {
			t.Errorf("Inspect gave %s, want %s", summary(paused.Resumed), summary(next))
		}
		res = next
	}
	wantCode(t, res.Error, script.CodeException, "end")
	w.want(t, "a b")
}

func TestLiveResumeKeepsItsPlace(t *testing.T) {
	const lease = 4 * time.Second // a busy disk can hold up a renewal for seconds
	config := pausable(openSQLite(t, filepath.Join(t.TempDir(), "db")))
	config.Continuations.Lease = lease
	var w world
	runner, g, functions := newRunner(t, config), newGate(), w.functions()
	functions["wait"] = g.functions()["wait"]
	res := mustRun(t, runner, script.Request{Source: `await ask('a'); return await wait().catch(e => e.name)`, Functions: functions})
	req := answering(res, functions)

	ctx, cancel := context.WithCancel(t.Context())
	first := make(chan error)
	go func() { _, err := runner.Resume(ctx, req); first <- err }()
	<-g.entered
	for began := time.Now(); time.Since(began) < lease*3/2; {
		if _, err := runner.Resume(t.Context(), req); !errors.Is(err, script.ErrResumeInProgress) {
			t.Fatalf("got %v", err)
		}
	}
	cancel()
	wantCode(t, <-first, script.CodeCanceled, "")

	if paused, err := runner.Inspect(t.Context(), res.Continuation, ""); err != nil || fmt.Sprint(paused.Interruptions[0].Answer) != "true" {
		t.Errorf("Inspect gave %+v, %v", paused, err)
	}
	denial := answering(res, functions)
	denial.Answers[res.Interruptions[0].ID] = false
	_, err := runner.Resume(t.Context(), denial)
	wantCode(t, err, script.CodeContinuation, "has acted on another answer")
	wantValue(t, mustResume(t, runner, req), `"OutcomeUnknownError"`)
	w.want(t, "a")
}

// faultyStore is a real store behind a bad network.
type faultyStore struct {
	script.Store
	before, after func(index int) error
}

func (s faultyStore) Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (bool, error) {
	if s.before != nil {
		if err := s.before(index); err != nil {
			return false, err
		}
	}
	made, err := s.Store.Append(ctx, id, index, record, expires)
	if err == nil && s.after != nil {
		err = s.after(index)
	}
	return made && err == nil, err
}

func TestStalledResumeIsFencedOff(t *testing.T) {
	store := openSQLite(t, filepath.Join(t.TempDir(), "db"))
	var w world
	runner := newRunner(t, pausable(store))
	req := answering(mustRun(t, runner, script.Request{Source: `await ask('a'); return await work('b')`, Functions: w.functions()}), w.functions())

	stalled, wake := make(chan struct{}, 100), make(chan struct{})
	config := pausable(faultyStore{Store: store, before: func(index int) error {
		if index > 1 { // after its claim
			stalled <- struct{}{}
			<-wake
		}
		return nil
	}})
	config.Continuations.Lease = 50 * time.Millisecond
	slow, late := newRunner(t, config), make(chan error)
	go func() { _, err := slow.Resume(t.Context(), req); late <- err }()
	<-stalled
	wantValue(t, mustResume(t, runner, req), `"b"`)
	close(wake)
	wantCode(t, <-late, script.CodeContinuation, "another has taken its place")
	w.want(t, "a b")
}

// Each write of a resume fails in turn, before or after it has reached the store.
func TestFailingStoreLosesNothing(t *testing.T) {
	store := openSQLite(t, filepath.Join(t.TempDir(), "db"))
	runner := newRunner(t, pausable(store))
	for fault := range 14 {
		var w world
		var writes atomic.Int64
		fail := func(int) error {
			if writes.Add(1) == int64(fault/2+1) {
				return io.ErrUnexpectedEOF
			}
			return nil
		}
		config := pausable(faultyStore{Store: store, before: fail})
		if fault%2 == 1 {
			config = pausable(faultyStore{Store: store, after: fail})
		}
		config.Continuations.Lease = 500 * time.Millisecond
		res := mustRun(t, runner, script.Request{Source: `await Promise.allSettled([ask('a')]); await work('b').catch(() => {}); await ask('c')`, Functions: w.functions()})
		req := answering(res, w.functions())
		_, err := newRunner(t, config).Resume(t.Context(), req)
		wantCode(t, err, script.CodeContinuation, "unexpected EOF")

		next, err := runner.Resume(t.Context(), req)
		if errors.Is(err, script.ErrAlreadyResumed) {
			paused, _ := runner.Inspect(t.Context(), res.Continuation, "")
			next = paused.Resumed
		}
		wantAsked(t, next, "c")
		var want []string
		for _, call := range mustResume(t, runner, answering(next, w.functions())).Calls {
			if call.Status == script.CallCompleted {
				want = append(want, strings.Trim(call.Value.String(), `"`))
			}
		}
		w.want(t, strings.Join(want, " "))
	}
}

// The fixtures were written by the first release of format 1, with a TTL of 200
// years. They must always resume: never make them again.
func TestFormat1(t *testing.T) {
	var tokens struct{ Token, Stored, Log string }
	data, err := os.ReadFile("testdata/format1/tokens.json")
	if err == nil {
		err = json.Unmarshal(data, &tokens)
	}
	if err == nil {
		data, err = os.ReadFile("testdata/format1/continuations.db")
	}
	path := filepath.Join(t.TempDir(), "db")
	if err = errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(data, []byte("may I")) {
		t.Error("the database is not encrypted")
	}
	resume := func(t *testing.T, store script.Store, token, value, effects string) {
		config := pausable(store)
		config.Continuations.Audience = "fixture"
		var w world
		runner := newRunner(t, config)
		paused, err := runner.Inspect(t.Context(), token, "acme")
		if err != nil || fmt.Sprint(paused.Labels) != "[label]" {
			t.Fatal(paused, err)
		}
		req := answering(&script.Result{Continuation: token, Interruptions: paused.Interruptions}, w.functions())
		req.Scope, req.Loader = "acme", loadModule
		wantValue(t, mustResume(t, runner, req), value)
		w.want(t, effects)
	}
	resume(t, nil, tokens.Token, `[true,"first","second","held","last"]`, "last second")

	// In the database, a resume approved "second" and was killed during "last".
	const afterCrash = `[true,"first","second","held","OutcomeUnknownError"]`
	sqlite := openSQLite(t, path)
	records, err := sqlite.Read(t.Context(), tokens.Log, 0)
	if err != nil {
		t.Fatal(err)
	}
	resume(t, sqlite, tokens.Stored, afterCrash, "")
	eachDatabase(t, func(t *testing.T, _ string, store script.Store) {
		for i, record := range records {
			if _, err := store.Append(t.Context(), tokens.Log, i, record, storetest.Tomorrow); err != nil {
				t.Fatal(err)
			}
		}
		resume(t, store, tokens.Stored, afterCrash, "")
	})
}

func TestRetriesOfAFailedResume(t *testing.T) {
	store := openSQLite(t, filepath.Join(t.TempDir(), "db"))
	runner := newRunner(t, pausable(store))
	begin := func(source string) (*world, *script.Result, script.ResumeRequest) {
		w := new(world)
		res := mustRun(t, runner, script.Request{Source: source, Functions: w.functions()})
		return w, res, answering(res, w.functions(), 0)
	}
	fails := func(runner *script.Runner, req script.ResumeRequest, code script.Code, text string) {
		t.Helper()
		_, err := runner.Resume(t.Context(), req)
		wantCode(t, err, code, text)
	}
	t.Run("the program ended before the last event of its turn", func(*testing.T) {
		_, _, req := begin(`await tools.big(2e5); const p = Promise.race([tools.big(1e5), work('b', 50)]); now.work('w', 150); now.ask('x'); await p; return 'y'.repeat(2e6)`)
		fails(runner, req, script.CodeLimit, "result")
		req.Limits.ResultBytes = 4 << 20
		mustResume(t, runner, req)
	})
	t.Run("a lost outcome is not a failure that the program could retry", func(*testing.T) {
		_, _, req := begin(`await ask('a'); for (;;) try { return (await tools.big(5e6)).length } catch {}`)
		fails(runner, req, script.CodeLimit, "result is larger")
		req.Limits.OutputBytes = 8 << 20
		fails(runner, req, script.CodeContinuation, "already been resumed")
	})
	t.Run("its limits do not stay", func(*testing.T) {
		w, _, req := begin(`await ask('a'); await ping(); await ask('b'); await ping()`)
		req.Limits.Calls = 1
		fails(runner, req, script.CodeLimit, "calls")
		req.Limits.Calls = 0
		mustResume(t, runner, answering(mustResume(t, runner, req), w.functions()))
	})
	t.Run("an approval that was never acted on does not stay", func(*testing.T) {
		w, res, req := begin(`return await Promise.all(['a', 'b'].map(n => ask(n).catch(e => e.message)))`)
		var failed atomic.Bool
		fails(newRunner(t, pausable(faultyStore{Store: store, before: func(index int) error {
			if index == 2 && !failed.Swap(true) {
				return io.ErrUnexpectedEOF
			}
			return nil
		}})), req, script.CodeContinuation, "EOF")
		next := mustResume(t, runner, answering(res, w.functions(), 1))
		req = answering(next, w.functions())
		req.Answers[res.Interruptions[0].ID] = false
		wantValue(t, mustResume(t, runner, req), `["a was denied","b"]`)
		w.want(t, "b")
	})
}
