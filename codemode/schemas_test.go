package codemode_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/codemode"
)

// schemaCases have arguments that both tsc and the validator must accept, and
// arguments that both must refuse.
var schemaCases = []struct {
	name, schema string
	good, bad    []string
}{
	{
		"object", `{"type":"object","properties":{"id":{"type":"string"},"n":{"type":"integer"}},"required":["id"],"additionalProperties":false}`,
		[]string{`{id: "a"}`, `{id: "a", n: 1}`, `{id: "a", n: undefined}`}, []string{``, `{}`, `{id: 1}`, `{id: "a", m: 1}`, `"a"`},
	},
	{"no_keys", `{"type":"object","additionalProperties":false}`, []string{``, `{}`}, []string{`{a: 1}`}},
	{"any_keys", `{"type":"object"}`, []string{``, `{a: 1}`}, []string{`1`}},
	{"dictionary", `{"type":"object","additionalProperties":{"type":"number"}}`, []string{`{a: 1}`}, []string{`{a: "1"}`}},
	{
		"keys_and_dictionary", `{"properties":{"a":{"type":"string"}},"additionalProperties":{"type":"number"}}`,
		[]string{`{a: "x", b: 1}`}, []string{`{a: 1}`, `{b: true}`},
	},
	{"patterned", `{"patternProperties":{"^x-":{"type":"string"}},"additionalProperties":false}`, []string{`{"x-a": "b"}`}, []string{`{"x-a": 1}`}},
	{
		"odd_keys", `{"properties":{"a-b":{"type":"number"},"":{"type":"number"},"new":{"type":"number"},"1x":{"type":"number"},"\"\n\\\u2028*/":{"type":"number"},"größe":{"type":"number"}}}`,
		[]string{`{"a-b": 1, "": 2, new: 3, "1x": 4, "\"\n\\\u2028*/": 5, größe: 6}`}, []string{`{new: ""}`, `{"\"\n\\\u2028*/": ""}`},
	},
	{"booleans", `{"properties":{"yes":true,"no":false}}`, []string{`{yes: [1]}`}, []string{`{no: 1}`}},
	{"anything", `true`, []string{``, `1`, `[]`}, nil},
	{"nothing", `false`, nil, []string{`{}`}},
	{"enumeration", `{"enum":["a",-1.5,null,true,{"k":[1]}]}`, []string{`"a"`, `-1.5`, `null`, `true`, `{k: [1]}`}, []string{`"b"`, `false`, `{k: [2]}`}},
	{"large_const", `{"const":9007199254740993}`, []string{`9007199254740993n`}, []string{`9007199254740992n`}},
	{"int64", `{"type":"integer","format":"int64"}`, []string{`1`, `9007199254740993n`}, []string{`"1"`}},
	{"type_list", `{"type":["string","null"]}`, []string{`"a"`, `null`}, []string{`1`}},
	{"openapi_nullable", `{"type":"string","enum":["a"],"nullable":true}`, []string{`"a"`, `null`}, []string{`"b"`}},
	{
		"openapi_nullable_ref", `{"properties":{"p":{"allOf":[{"$ref":"#/components/schemas/P"}],"nullable":true}},"components":{"schemas":{"P":{"type":"array","items":{"type":"number","nullable":true}}}}}`,
		[]string{`{p: null}`, `{p: [1, null]}`}, []string{`{p: 1}`},
	},
	{"array_of_union", `{"type":"array","items":{"anyOf":[{"type":"string"},{"type":"number"}]}}`, []string{`["a", 1]`}, []string{`[true]`, `"a"`}},
	{
		"tagged_union", `{"oneOf":[{"properties":{"kind":{"const":"a"},"x":{"type":"number"}},"required":["kind","x"]},{"properties":{"kind":{"const":"b"}},"required":["kind"]}]}`,
		[]string{`{kind: "a", x: 1}`, `{kind: "b"}`}, []string{`{kind: "a"}`, `{kind: "c"}`},
	},
	{
		"intersection", `{"allOf":[{"properties":{"a":{"type":"number"}},"required":["a"]},{"properties":{"b":{"type":"string"}},"required":["b"]}]}`,
		[]string{`{a: 1, b: ""}`}, []string{`{a: 1}`, `{a: "", b: ""}`},
	},
	{
		"either_key", `{"type":"object","properties":{"a":{"type":"string"},"b":{"type":"string"}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`,
		[]string{`{a: ""}`, `{b: ""}`}, []string{``, `{}`, `{a: 1}`},
	},
	{
		"tuple", `{"type":"array","prefixItems":[{"type":"string"},{"type":["number","null"]}],"items":false,"minItems":1}`,
		[]string{`["a"]`, `["a", 1]`}, []string{`[]`, `[1]`, `["a", 1, 2]`},
	},
	{
		"older_tuple", `{"$schema":"http://json-schema.org/draft-07/schema#","type":"array","items":[{"type":"string"}],"additionalItems":{"type":"number"},"minItems":1}`,
		[]string{`["a"]`, `["a", 1, 2]`}, []string{`[1]`, `["a", "b"]`},
	},
	{"older_tuple_unlabelled", `{"type":"array","items":[{"type":"string"}],"minItems":1,"maxItems":1}`, []string{`["a"]`}, []string{`["a", 1]`}},
	{"draft4", `{"type":"number","minimum":0,"exclusiveMinimum":true}`, []string{`1`}, []string{`"1"`}},
	{"unknown_draft", `{"$schema":"https://example.invalid/draft","type":"number"}`, []string{`1`}, []string{`"1"`}},
	{
		"recursive_root", `{"type":"object","properties":{"v":{"type":"number"},"next":{"$ref":"#"}},"required":["v"]}`,
		[]string{`{v: 1, next: {v: 2}}`}, []string{`{v: 1, next: {v: 2, next: {v: ""}}}`},
	},
	{
		"recursive_union", `{"$ref":"#/$defs/Error","$defs":{"Error":{"anyOf":[{"type":"number"},{"type":"array","items":{"$ref":"#/$defs/Error"}},{"type":"object","additionalProperties":{"$ref":"#/$defs/Error"}}]}}}`,
		[]string{`[1, {a: [[2]]}]`}, []string{`[1, {a: [["x"]]}]`},
	},
	{
		"references", `{"properties":{"a":{"$ref":"#/definitions/a~1b%20c"},"b":{"$ref":"#/definitions/a_1b_20c"},"c":{"$ref":"#/properties/a"},"d":{"$ref":"#here"}},"definitions":{"a/b c":{"type":"string"},"a_1b_20c":{"$anchor":"here","type":"number"}}}`,
		[]string{`{a: "", b: 1, c: "", d: 1}`}, []string{`{a: 1}`, `{b: ""}`, `{c: 1}`, `{d: ""}`},
	},
	{
		"lookahead", `{"properties":{"p":{"type":"string","pattern":"^(?!a)"},"q":{"oneOf":[{"type":"string","pattern":"^(?=a)"},{"type":"string","pattern":"^(?=b)"}]}}}`,
		[]string{`{p: "b", q: "a"}`}, []string{`{p: 1}`, `{q: 1}`},
	},
	{"lookahead_keys", `{"type":"object","patternProperties":{"^(?!a)":{"type":"number"}},"additionalProperties":false}`, []string{`{b: 1}`}, []string{`1`}},
	{"formats", `{"$schema":"http://json-schema.org/draft-07/schema#","oneOf":[{"type":"string","format":"date"},{"type":"string","format":"email"}]}`, []string{`"2026-03-05"`}, []string{`1`}},
}

func caseAPI() *codemode.API {
	var tools []codemode.Tool
	for _, c := range schemaCases {
		tools = append(tools, echo("t."+c.name, c.schema))
	}
	return codemode.New(tools)
}

func TestSchemasAsTscSeesThem(t *testing.T) {
	var program strings.Builder
	for _, c := range schemaCases {
		for _, argument := range c.good {
			fmt.Fprintf(&program, "await t.%s(%s);\n", c.name, argument)
		}
		for _, argument := range c.bad {
			fmt.Fprintf(&program, "// @ts-expect-error\nawait t.%s(%s);\n", c.name, argument)
		}
	}
	program.WriteString(`
		const v: number | undefined = (await t.recursive_root({v: 1})).next?.next?.v;
		// @ts-expect-error
		const id: number = (await t.object({id: ""})).id;
		// @ts-expect-error
		t.object({id: ""}).id;`)
	typeCheck(t, caseAPI(), program.String())
}

func TestSchemasAsTheValidatorSeesThem(t *testing.T) {
	api, runner := caseAPI(), newRunner(t)
	if problems := api.Problems(); len(problems) > 0 {
		t.Error(problems)
	}
	for _, c := range schemaCases {
		t.Run(c.name, func(t *testing.T) {
			for want, arguments := range map[string][]string{`"called"`: c.good, `"TypeError"`: c.bad} {
				for _, argument := range arguments {
					res := run(t, runner, api, fmt.Sprintf(`return await t.%s(%s).then(() => "called", e => e.name)`, c.name, argument))
					if res.Value.String() != want {
						t.Errorf("%s: want %s, got %v and %v", argument, want, res.Error, res.Calls)
					}
				}
			}
		})
	}
}
