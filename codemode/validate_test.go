package codemode_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/script"
)

func TestWrongArgumentsAreExplainedAndNeverReachTheTool(t *testing.T) {
	tool := echo("store.save", `{"type":"object","additionalProperties":false,"required":["orderId"],
		"properties":{
			"orderId":{"type":"integer","minimum":1,"maximum":9007199254740993},
			"items":{"type":"array","items":{"$ref":"#/$defs/line item"}},
			"state":{"enum":["open","shipped"]},
			"note":{"anyOf":[{"type":"string","pattern":"^N"},{"type":"null"}]},
			"tags":{"type":"array","minItems":1},
			"pay":{"oneOf":[
				{"properties":{"by":{"const":"card"},"last4":{"type":"string"}},"required":["by","last4"]},
				{"properties":{"by":{"const":"cash"}},"required":["by"]}]}},
		"$defs":{"line item":{"properties":{"qty":{"type":"integer"},"unit-price":{"type":"number"}},"required":["qty"]}}}`)
	tool.Call = func(_ context.Context, args script.Value) (script.Value, error) {
		t.Errorf("the tool was called with %s", args)
		return args, nil
	}
	api, runner := codemode.New([]codemode.Tool{tool}), newRunner(t)
	for argument, want := range map[string]string{
		``:                             `argument: missing key "orderId"`,
		`7`:                            `argument: expected object, got 7`,
		`{order_id: 1}`:                `missing key "orderId" (you wrote "order_id")`,
		`{orderId: 1, itmes: []}`:      `argument: unknown key "itmes" (did you mean "items"?), where the keys are items, note,`,
		`{orderId: "1"}`:               `store.save: argument.orderId: expected integer, got "1"`,
		`{orderId: 0}`:                 `argument.orderId: expected at least 1, got 0`,
		`{orderId: 9007199254740994n}`: `expected at most 9007199254740993, got 9007199254740994`,
		`{orderId: NaN}`:               `argument.orderId: `,
		`{orderId: 1, items: [{qty: 1}, {Qty: 1}]}`:                 `argument.items[1]: missing key "qty" (you wrote "Qty")`,
		`{orderId: 1, items: [{qty: 1, "unit-price": ""}]}`:         `argument.items[0]["unit-price"]: expected number`,
		`{orderId: 1, items: Array(50).fill({})}`:                   `argument.items[4]: missing key "qty"; and 45 more`,
		`{orderId: 1, state: "shiped"}`:                             `expected one of "open", "shipped", got "shiped" (did you mean "shipped"?)`,
		`{orderId: 1, note: 1}`:                                     `argument.note: expected null or string, got 1`,
		`{orderId: 1, note: "x"}`:                                   `argument.note: expected a match of /^N/, got "x"`,
		`{orderId: 1, tags: []}`:                                    `argument.tags: minItems: got 0, want 1`,
		`{orderId: 1, pay: {by: "card"}}`:                           `argument.pay: missing key "last4"`,
		`{orderId: 1, pay: {by: "gold"}}`:                           `argument.pay.by: expected one of "card", "cash", got "gold"`,
		`(o => o.tags = o)({orderId: 1})`:                           `argument.tags: `,
		`{orderId: 1}, 2`:                                           `too many arguments`,
		`{orderId: 1, tags: Array(99).fill().reduce(a => [a], [])}`: `nested more than 64 deep`,
	} {
		res := run(t, runner, api, "await store.save("+argument+")")
		if res.Error == nil || res.Error.Name != "TypeError" {
			t.Fatalf("%s: got %v", argument, res.Error)
		}
		wantParts(t, res.Error.Message, want)
	}
}

func TestValidationIsBounded(t *testing.T) {
	const branch = `{"type":"object","properties":{"op":{"const":%q},"of":{"$ref":"#"}}}`
	api, runner := codemode.New([]codemode.Tool{
		echo("filter", fmt.Sprintf(`{"oneOf":[`+branch+`,`+branch+`,{"type":"string"}]}`, "not", "any")),
		echo("rows", `{"type":"array","items":{"properties":{"id":{"type":["integer","null"]}}}}`),
	}), newRunner(t)
	const nested = `return await filter(Array(%d).fill().reduce(of => ({op: "any", of}), "x")).then(() => "ok", e => e.message)`
	wantValue(t, run(t, runner, api, fmt.Sprintf(nested, 60)), `"filter: argument: it is too large or too deeply nested to be validated"`)
	wantValue(t, run(t, runner, api, fmt.Sprintf(nested, 8)), `"ok"`)
	wantValue(t, run(t, runner, api, `return (await rows(Array.from({length: 60000}, (_, id) => ({id})))).length`), `60000`)
}

func TestReferencesAreNeverLoaded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was requested", r.URL) }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "never.json")
	if err := os.WriteFile(file, []byte("false"), 0o600); err != nil {
		t.Fatal(err)
	}
	api := codemode.New([]codemode.Tool{
		echo("remote", fmt.Sprintf(`{"$ref":%q}`, server.URL)), echo("local", fmt.Sprintf(`{"$ref":%q}`, "file://"+filepath.ToSlash(file))),
		echo("draft", fmt.Sprintf(`{"$schema":%q}`, server.URL)),
	})
	wantValue(t, run(t, newRunner(t), api, `return [await remote(1), await local(2), await draft(3)]`), "[1,2,3]")
	wantParts(t, fmt.Sprint(api.Problems()), `"remote"`, `"local"`, "only to its own parts")
}
