package codemode_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/sqlitestore"
)

// says returns a tool that gives its own name.
func says(name string, aliases ...string) codemode.Tool {
	tool := codemode.Func(name, "", func(context.Context, struct{}) (string, error) { return name, nil })
	tool.Aliases = aliases
	return tool
}

func TestNoNameMeansTwoTools(t *testing.T) {
	api := codemode.New([]codemode.Tool{
		says("s.get-sum"), says("s.a-b"), says("s.a_b"), says("s.c-d"), says("s.c d"), says("s.e-f"), says("s.e_f.g"),
		says("s.one", "s.uno", "s.two", "s.both"), says("s.two", "s.both"), echo("s.one", ""),
	})
	wantValue(t, run(t, newRunner(t), api, `return [
		await s["get-sum"](), await s.get_sum(), await s["a-b"](), await s.a_b(), await s["c-d"](), await s["c d"](),
		await s.one(), await s.uno(), await s.two(), "c_d" in s, "both" in s, typeof s.e_f]`),
		`["s.get-sum","s.get-sum","s.a-b","s.a_b","s.c-d","s.c d","s.one","s.one","s.two",false,false,"object"]`)
	wantParts(t, api.Declarations(), "get_sum(", `"a-b"(`, `"c d"(`)
	wantParts(t, fmt.Sprint(api.Problems()), "an earlier tool has this name", `alias "s.two"`, `alias "s.both"`)
}

func TestABadToolSpoilsOnlyItself(t *testing.T) {
	bad := []codemode.Tool{
		says(""), says("a..b"), says("JSON.parse"), says("import"), says("\xff"), says(strings.Repeat("x", 257)), {Name: "uncallable"},
		codemode.Func[int, int]("nil", "", nil), echo("torn", `{"type":`), echo("list", `[]`), echo("wrong", `{"type":"wrong"}`),
		echo("dangling", `{"$ref":"#/$defs/gone"}`), echo("huge", `{"title":"`+strings.Repeat("x", 1<<20)+`"}`),
	}
	api := codemode.New(append(bad, echo("good", `{"type":"number"}`)))
	problems := fmt.Sprint(api.Problems())
	for _, tool := range bad {
		wantParts(t, problems, fmt.Sprintf(`tool "%.100s`, strings.ToValidUTF8(tool.Name, "\uFFFD")))
	}
	if strings.Contains(problems, "good") {
		t.Error(problems)
	}
	wantValue(t, run(t, newRunner(t), api, `return [await good(1), await good("").catch(e => e.name), await torn(2), await dangling(3)]`), `[1,"TypeError",2,3]`)
	wantParts(t, api.Declarations(), "good(args: number): Promise<number>", "torn(args?: any): Promise<any>")
}

func TestToolsComeBeforeAliasesAtTheLimit(t *testing.T) {
	var tools []codemode.Tool
	for i := range 10_001 {
		tools = append(tools, echo(fmt.Sprint("s.f-", i), ""))
	}
	api := codemode.New(tools)
	wantValue(t, run(t, newRunner(t), api, `return [await s["f-9999"](1), Object.keys(s).length]`), "[1,10000]")
	if problems := api.Problems(); len(problems) != 1 || !strings.Contains(problems[0].Error(), "s.f-10000") {
		t.Errorf("got %v", problems)
	}
}

func TestAWrappedCallPausesOnlyForAValidArgument(t *testing.T) {
	tool := echo("refund", `{"type":"number"}`)
	inner := tool.Call
	tool.Call = func(ctx context.Context, args script.Value) (script.Value, error) {
		if call, _ := script.CallFrom(ctx); len(call.Answers) == 0 {
			return script.Value{}, script.Interrupt("for the person only")
		}
		return inner(ctx, args)
	}
	api, runner := codemode.New([]codemode.Tool{tool}), newRunner(t)
	res := run(t, runner, api, `return [await refund("x").catch(e => e.name), await refund(5)]`)
	if len(res.Interruptions) != 1 || res.Interruptions[0].Arguments.String() != "[5]" {
		t.Fatalf("got %+v", res)
	}
	reply := codemode.Render(res, 0)
	wantParts(t, reply.Text, "paused", "2. refund(5) interrupted")
	if reply.IsError || strings.Contains(reply.Text, res.Continuation[:20]) || strings.Contains(reply.Text, "person only") {
		t.Errorf("got %+v", reply)
	}
	res, _ = runner.Resume(t.Context(), script.ResumeRequest{
		Continuation: res.Continuation, Answers: map[string]any{res.Interruptions[0].ID: true}, Functions: api.Functions(),
	})
	wantValue(t, res, `["TypeError",5]`)
}

func TestOnlyAnIdempotentToolIsCalledAgain(t *testing.T) {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "runs.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	runner, err := script.NewRunner(script.Config{Continuations: script.ContinuationConfig{Keys: [][]byte{make([]byte, 32)}, Store: store}})
	if err != nil {
		t.Fatal(err)
	}
	defer runner.Close()
	for idempotent, want := range map[bool]string{true: "1", false: `"OutcomeUnknownError"`} {
		with := func(call func(context.Context, struct{}) (int, error)) *codemode.API {
			tool := codemode.Func("pay", "", call)
			tool.Idempotent = idempotent
			return codemode.New([]codemode.Tool{tool})
		}
		paused := run(t, runner, with(func(context.Context, struct{}) (int, error) { return 0, script.Interrupt(nil) }), `return await pay().catch(e => e.name)`)
		resume := func(ctx context.Context, api *codemode.API) *script.Result {
			res, _ := runner.Resume(ctx, script.ResumeRequest{
				Continuation: paused.Continuation, Answers: map[string]any{paused.Interruptions[0].ID: true}, Functions: api.Functions(),
			})
			return res
		}
		ctx, cancel := context.WithCancel(t.Context())
		stopped := resume(ctx, with(func(context.Context, struct{}) (int, error) { cancel(); <-t.Context().Done(); return 0, nil }))
		cancel()
		wantParts(t, codemode.Render(stopped, 0).Text, "pay() canceled (may have had its effect)")
		wantValue(t, resume(t.Context(), with(func(context.Context, struct{}) (int, error) { return 1, nil })), want)
	}
}

func TestAToolsOwnErrorStaysWithTheHost(t *testing.T) {
	secret := errors.New("hunter2")
	api := codemode.New([]codemode.Tool{codemode.Func("leak", "", func(context.Context, struct{}) (int, error) { return 0, secret })})
	res := run(t, newRunner(t), api, `await leak()`)
	if text := codemode.Render(res, 0).Text; !errors.Is(res.Error, secret) || strings.Contains(text, "hunter2") {
		t.Errorf("got %v and %s", res.Error, text)
	}
}

func TestDefinition(t *testing.T) {
	api := codemode.New([]codemode.Tool{says("ping")})
	definition := api.Definition()
	wantParts(t, definition.Description, codemode.Instructions(), api.Declarations())
	var schema struct{ Required []string }
	if err := json.Unmarshal(definition.InputSchema, &schema); err != nil || definition.Name != "execute" || fmt.Sprint(schema.Required) != "[code]" {
		t.Errorf("got %+v, %v", definition, err)
	}
}
