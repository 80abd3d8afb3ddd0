package codemode_test

import (
	"context"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/script"
)

type stamp struct {
	When   time.Time `json:"when"`
	Hidden int       `json:"id"`
}

type tree struct {
	Name     string `json:"name"`
	Children []tree `json:"children,omitempty"`
	Next     *tree  `json:"next,omitempty"`
}

type record struct {
	stamp
	ID     int64          `json:"id" jsonschema:"The record's number."`
	Data   []byte         `json:"data"`
	Big    *big.Int       `json:"big"`
	Addr   netip.Addr     `json:"addr"`
	Count  int            `json:"count,string"`
	Tree   tree           `json:"tree"`
	Totals map[string]int `json:"totals,omitempty"`
	Extra  script.Value   `json:"extra,omitzero"`
	Small  uint8          `json:"small,omitempty"`
	Secret string         `json:"-"`
}

func same[T any](_ context.Context, v T) (T, error) { return v, nil }

func TestGoTypesAreDeclaredAsTheyCross(t *testing.T) {
	api := codemode.New([]codemode.Tool{
		codemode.Func("save", "", same[record]), codemode.Func("walk", "", same[*tree]), codemode.Func("pair", "", same[[2]float64]),
		codemode.Func("options", "", same[struct{ Limit *int }]), codemode.Func("raw", "", same[script.Value]),
	})
	if problems := api.Problems(); len(problems) > 0 {
		t.Error(problems)
	}
	wantParts(t, api.Declarations(), "/** The record's number. */")
	const program = `
		const r = await save({when: new Date(5), id: 9007199254740993n, data: new Uint8Array([7]), big: 3, addr: "192.0.2.1", count: "4",
			tree: {name: "a", children: [{name: "b"}]}, extra: new Set([1])});
		const again = await save(r);
		const seen: [number, number | bigint, number, bigint, string, string, string | undefined] =
			[again.when.getTime(), again.id, again.data[0], again.big! + 1n, again.addr, again.count, again.tree.children?.[0].name];
		const rest = [again.extra.size, (await walk({name: "", next: {name: "c"}}))?.next?.name, await pair([1, 2]), await options(), await raw() === undefined];`
	runner := newRunner(t)
	wantValue(t, run(t, runner, api, program+"return [seen, rest]"), `[[5,9007199254740993,7,4,"192.0.2.1","4","b"],[1,"c",[1,2],{"Limit":null},true]]`)
	for change, want := range map[string]string{
		`small: 256`:            "save: argument.small: expected an integer from 0 to 255",
		`id: 2 ** 60`:           "too large to be an exact integer",
		`when: "soon"`:          "save: argument.when: ",
		`Secret: ""`:            `unknown key "Secret"`,
		`tree: {nmae: "a"}`:     `argument.tree: missing key "name" (you wrote "nmae")`,
		`totals: {a: "a text"}`: `argument.totals.a: expected integer`,
	} {
		wantParts(t, codemode.Render(run(t, runner, api, program+"await save({...r, "+change+"})"), 0).Text, "TypeError", want)
	}
	typeCheck(t, api, program+`
		// @ts-expect-error
		const text: string = r.when;
		// @ts-expect-error
		await save({...r, data: 1});
		// @ts-expect-error
		await walk({name: "", children: [{name: 1}]});`)
}
