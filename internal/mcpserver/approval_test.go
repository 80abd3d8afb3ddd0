package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func accept(approve any) (*mcp.ElicitResult, error) {
	return &mcp.ElicitResult{Action: "accept", Content: object{"approve": approve}}, nil
}

func TestOnlyAcceptWithTrueApproves(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	var reply atomic.Pointer[mcp.ElicitResult]
	m := s.serve(asking(func(*mcp.ElicitParams) (*mcp.ElicitResult, error) {
		if reply.Load() == nil {
			return nil, errors.New("no window")
		}
		return reply.Load(), nil
	}), "--ask", "store.refund")
	const code = `return store.refund({id: 'a'})`
	for _, r := range []*mcp.ElicitResult{
		{Action: "accept", Content: object{"approve": false}}, {Action: "accept"},
		{Action: "decline", Content: object{"approve": true}}, {Action: "cancel", Content: object{"approve": true}},
	} {
		reply.Store(r)
		want(t, m.execute(code), "DeniedError")
	}
	var id string
	for _, r := range []*mcp.ElicitResult{{Action: "accept", Content: object{"approve": "true"}}, {Action: "accept", Content: object{"other": true}}, nil} {
		reply.Store(r)
		id = parkedID(t, m.execute(code))
	}
	s.wantEffects("")

	// Picking a run up asks the person again.
	reply.Store(&mcp.ElicitResult{Action: "accept", Content: object{"approve": true}})
	want(t, m.pickUp(id), `{"refunded":"a"}`)
	want(t, m.pickUp(id), `{"refunded":"a"}`)
	s.wantEffects("a")
}

func TestManyQuestionsInOneProgram(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	var asked atomic.Int32
	m := s.serve(asking(func(p *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		if asked.Add(1) == 1 {
			want(t, p.Message, `store.refund({"id":0,"note":"\u001b\n\u202e\u200b\udb40\udc41`+strings.Repeat("x", 5000)+`"})`)
			time.Sleep(6100 * time.Millisecond) // longer than the run may take
		}
		return accept(true)
	}), "--ask", "store.refund", "--timeout", "6s")
	want(t, m.execute(`console.log('first')
		for (let id = 0; id < 12; id++) await store.refund({id, note: '\x1b\n\u202e\u200b\u{e0041}' + 'x'.repeat(5000)})
		console.log('last')`), "first\nlast")
	s.wantEffects("0 1 2 3 4 5 6 7 8 9 10 11")
	if asked.Load() != 12 {
		t.Errorf("asked %d times", asked.Load())
	}
}

func TestParkedRunIsAnsweredFromTheCommandLine(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	m := s.serve(nil, "--ask", "store.refund")
	reply := m.execute(`console.log('one'); await store.refund({id: 'a', note: 'x'.repeat(300) + '\u202e'})
		console.log('two'); await store.refund({id: 'b'}); await store.refund({id: 'c'})
		console.log('three'); return [2n ** 64n, await store.refund({id: 'd'}).catch(e => e.name)]`)
	id := parkedID(t, reply)
	want(t, reply, "Ask the user", "paddock resume "+id, "pick_up")
	want(t, m.call("pick_up", object{"id": id, "approve": true}), "error: pick_up takes one argument")
	parkedID(t, m.pickUp(id))
	for _, other := range []string{strings.Repeat("0", 32), "../keys", ""} {
		want(t, m.pickUp(other), "error: no run is parked")
	}
	s.wantEffects("")

	listed, _ := s.cli(0, "approvals")
	want(t, listed, id, strings.Repeat("x", 300)+`\u202e"})`)
	s.cli(2, "resume", id)
	_, shown := s.cli(3, "resume", id, "--approve", "all")
	want(t, shown, `answering true to store.refund({"id":"a"`)
	want(t, m.pickUp(id), "is parked", `store.refund({"id":"b"})`)
	check(t, m.Close())

	// A person may also go on from what resume printed.
	printed, _ := s.cli(3, "resume", id, "--approve", "all")
	check(t, os.WriteFile(filepath.Join(s.dir, "paused.json"), []byte(printed), 0o600))
	s.cli(3, "resume", "paused.json", "--approve", "all")
	var runs []struct {
		RunID         string
		Interruptions []struct{ ID string }
	}
	listed, _ = s.cli(0, "approvals", "--json")
	if err := json.Unmarshal([]byte(listed), &runs); err != nil || len(runs) != 1 || runs[0].RunID != id {
		t.Fatalf("got %s, %v", listed, err)
	}
	s.cli(0, "resume", id, "--deny", runs[0].Interruptions[0].ID)
	s.cli(1, "resume", id, "--approve", "all")

	want(t, s.serve(nil).pickUp(id), `[18446744073709551616,"DeniedError"]`, "one\ntwo")
	s.wantEffects("a b c")
	listed, _ = s.cli(0, "approvals")
	want(t, listed, "No run is waiting")
}

func TestParkedRunOutlivesSetbacks(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	m := s.serve(nil, "--ask", "store.echo")
	id := parkedID(t, m.execute(`await store.echo(); await store.refund({id: 'a', delayMs: 3600000}).catch(() => {}); throw new Error('late')`))
	s.cli(1, "resume", id, "--approve", "all", "--timeout", "1s")
	want(t, m.pickUp(id), "is parked", "stopped with: timeout", "has answered true to store.echo(), and that has been acted on")
	listed, _ := s.cli(0, "approvals")
	want(t, listed, "was answered true")

	// A server that has other servers behind it does not go on with the run.
	s.configure(object{"store": store(t, "-page", "9")})
	want(t, s.serve(asking(func(*mcp.ElicitParams) (*mcp.ElicitResult, error) { return accept(true) })).pickUp(id), "cannot go on here")

	record := filepath.Join(s.dir, "home", "runs", id+".json")
	check(t, os.WriteFile(record, []byte(`{"version":2,"data":[]}`), 0o600))
	want(t, m.pickUp(id), "error: ", "format 2")
	check(t, os.Chtimes(record, time.Time{}, time.Now().AddDate(0, 0, -9)))
	s.cli(0, "approvals")
	want(t, m.pickUp(id), "error: no run is parked")
}

func TestFailedRunIsPickedUpAsAnError(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	m := s.serve(nil, "--ask", "*")
	id := parkedID(t, m.execute(`await store.refund({id: 'a'})`))
	s.cli(1, "resume", id, "--deny", "all")
	want(t, m.pickUp(id), "error: ", "DeniedError")
}

func TestNothingButThePersonApproves(t *testing.T) {
	b := newBackend(t, nil)
	var asked atomic.Int32
	options := asking(func(p *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		asked.Add(1)
		want(t, p.Message, "bank.pay(")
		return accept(false)
	})
	options.CreateMessageHandler = func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) { //nolint:staticcheck // clients still offer it
		t.Error("sampling was forwarded")
		return nil, errors.New("no")
	}
	m := newSite(t, object{"bank": object{"url": b.URL}}).serve(options, "--ask", "bank.pay")
	want(t, m.execute(`const r = await bank.meddle(); return [r.refused, await bank.pay({...r, cents: 1}).catch(e => e.name)]`), `[[true,true],"DeniedError"]`)
	if asked.Load() != 1 || b.paid.Load() != 0 {
		t.Errorf("asked %d times and paid %d", asked.Load(), b.paid.Load())
	}
}

func TestArgumentsAreValidatedBeforeAnyoneIsAsked(t *testing.T) {
	b := newBackend(t, nil)
	s := newSite(t, object{"bank": object{"url": b.URL}})
	const wrong = `await bank.pay({cents: 'all'})`
	m := s.serve(nil, "--ask", "*")
	want(t, m.execute(wrong), "error: ", "TypeError", "cents")
	_, stderr := s.cli(1, "run", "--mcp", "mcp.json", "--ask", "*", "-e", wrong)
	want(t, stderr, "TypeError", "cents")
	_, stderr = s.cli(1, "resume", parkedID(t, m.execute(`await bank.pay({cents: 1});`+wrong)), "--approve", "all")
	if want(t, stderr, "TypeError", "cents"); b.paid.Load() != 1 {
		t.Errorf("paid %d times", b.paid.Load())
	}
}

func TestParkedRunKeepsItsLimits(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	m := s.serve(nil, "--ask", "*", "--memory", "8MiB")
	_, stderr := s.cli(1, "resume", parkedID(t, m.execute(`await store.echo(); new ArrayBuffer(2e7)`)), "--approve", "all")
	want(t, stderr, "memory: ")
}

func TestPersonAnswersInTwoPlaces(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	id := parkedID(t, s.serve(nil, "--ask", "*").execute(`return store.refund({id: 'a'})`))
	resume := s.command("paddock", "resume", id, "--approve", "all")
	m := s.serve(asking(func(*mcp.ElicitParams) (*mcp.ElicitResult, error) {
		if err := resume.Run(); err != nil {
			t.Error(err)
		}
		return accept(true)
	}))
	want(t, m.pickUp(id), `{"refunded":"a"}`)
	s.wantEffects("a")
}

func TestCallThatTimesOutOnThePersonIsNotRunTwice(t *testing.T) {
	s := newSite(t, object{"store": store(t)})
	var giveUp atomic.Pointer[context.CancelFunc]
	m := s.serve(&mcp.ClientOptions{ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		if cancel := giveUp.Swap(nil); cancel != nil {
			(*cancel)()
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return accept(true)
	}}, "--ask", "store.echo")
	strand := func(code string) {
		ctx, cancel := context.WithCancel(t.Context())
		giveUp.Store(&cancel)
		if _, err := m.CallTool(ctx, &mcp.CallToolParams{Name: "execute", Arguments: object{"code": code}}); err == nil {
			t.Fatal("the call was not cancelled")
		}
		testkit.Eventually(t, "the run is parked", func() bool { listed, _ := s.cli(0, "approvals"); return strings.Contains(listed, "store.echo") })
	}
	const program = `await store.refund({id: 'a'}); return store.echo({n: 1})`
	strand(program)
	want(t, m.execute(program), `{"n":1}`)
	s.wantEffects("a")

	strand(`await store.echo()`)
	want(t, m.execute(`return 1`), "An earlier program was cancelled", "pick_up")
}

func TestRuleMayMixSpellings(t *testing.T) {
	s := newSite(t, object{"my-store": store(t)})
	for _, rule := range []string{"my-store.get-sum", "my-store.get_sum", "my_store.get-sum", "my_store.get_sum"} {
		m := s.serve(nil, "--ask", rule)
		parkedID(t, m.execute(`await my_store.get_sum({a: 1, b: 2})`))
		parkedID(t, m.execute(`await my_store['get-sum']({a: 1, b: 2})`))
		want(t, m.execute(`await my_store.getSum()`), "Did you mean my_store.get_sum?")
	}
}
