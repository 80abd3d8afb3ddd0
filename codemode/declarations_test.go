package codemode_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/codemode"
)

var oddTexts = []string{
	"", "*/ declare const injected: 1; /*", "a\nb\r\n/c\u2028*\n/", "`${x}` \\", "**//", "ends with *", "@ts-expect-error", "x\n@ts-expect-error",
	"\x00\xff\ufeff\u0085", "new", "class", "get", "readonly", "__proto__", "1", "a-b", "a/b~", "日本語", "😀", strings.Repeat("é", 3000),
}

func TestOddNamesAndDescriptions(t *testing.T) {
	var tools []codemode.Tool
	for i, text := range oddTexts {
		schema, _ := json.Marshal(map[string]any{"properties": map[string]any{text: map[string]any{"description": text, "default": text, "const": text}}})
		for _, name := range []string{fmt.Sprint("described.f", i), "named." + text, text + ".f"} {
			tool := echo(name, string(schema))
			tool.Description = text
			tools = append(tools, tool)
		}
	}
	for _, name := range []string{"both", "both.inner", "both.inner.most", "both.name", "alone", "s.get-sum", "s.a-b", "s.a_b", "s.delete", "my-store.list"} {
		tools = append(tools, echo(name, `{"type":"number"}`))
	}
	const calls = `const all: number[] = await Promise.all([both(1), both.inner(2), both.inner.most(3), both.name(4), alone(5),
		s.get_sum(6), s["a-b"](7), s.a_b(8), s.delete(9), my_store.list(10)]);
		await named.new(); await class_.f(); await named.__proto__();`
	api := codemode.New(tools)
	wantValue(t, run(t, newRunner(t), api, calls+"return all"), "[1,2,3,4,5,6,7,8,9,10]")
	typeCheck(t, api, calls+"\n// @ts-expect-error\ninjected;\n// @ts-expect-error\nawait both.inner('');")
}

func TestHugeSchemasGiveSmallDeclarations(t *testing.T) {
	repeat := func(n int, format string) string {
		parts := make([]string, n)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i, i+1)
		}
		return strings.Join(parts, ",")
	}
	var tools []codemode.Tool
	for name, schema := range map[string]string{
		"wide":     `{"properties":{` + repeat(5000, `"p%d":{"const":%d}`) + `}}`,
		"wordy":    `{"properties":{` + repeat(100, `"p%d":{"type":"number","description":"`+strings.Repeat("x", 400)+`%d"}`) + `}}`,
		"deep":     `{"properties":{"top":{"type":"number"},"a":` + strings.Repeat(`{"properties":{"a":`, 90) + `{}` + strings.Repeat(`}}`, 91),
		"deeper":   strings.Repeat(`{"items":`, 5000) + `{}` + strings.Repeat(`}`, 5000),
		"doubling": `{"$ref":"#/$defs/d0","$defs":{` + repeat(200, `"d%d":{"allOf":[{"$ref":"#/$defs/d%[2]d"},{"$ref":"#/$defs/d%[2]d"}]}`) + `}}`,
		"product":  `{"allOf":[` + repeat(30, `{"anyOf":[{"required":["a%d"]},{"required":["b%d"]}]}`) + `]}`,
		"options":  `{"type":"string","enum":[` + repeat(5000, `"%d-%d"`) + `]}`,
		"loop":     `{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"$ref":"#/$defs/b"},{"type":"null"}]},"b":{"$ref":"#/$defs/a"}}}`,
	} {
		tool := echo(name, schema)
		if size := len(codemode.New([]codemode.Tool{tool}).Declarations()); size > 17<<10 {
			t.Errorf("%s takes %d bytes", name, size)
		}
		tools = append(tools, tool)
	}
	typeCheck(t, codemode.New(tools), "// @ts-expect-error\nawait wordy({p99: ''});\n// @ts-expect-error\nawait deep({top: ''});\n// @ts-expect-error\nawait options(1);")
}

type fields = map[string]any

// A generator makes random schemas.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) text() string { return pick(g, oddTexts[:len(oddTexts)-1]...) }

// sound returns a schema and a value that it allows.
func (g generator) sound(depth int, defs fields) (schema fields, instance any) {
	kinds := 10
	if depth == 0 {
		kinds = 4
	}
	switch g.IntN(kinds) {
	case 0:
		return fields{"type": "string", "description": g.text()}, g.text()
	case 1:
		return fields{"type": pick[any](g, "integer", []string{"number", "null"})}, g.IntN(9) - 4
	case 2:
		text := g.text()
		return fields{"enum": []any{text, 1, nil}}, text
	case 3:
		return fields{"type": "boolean", "nullable": true}, pick[any](g, nil, true)
	}
	inner, v := g.sound(depth-1, defs)
	other, w := g.sound(depth-1, defs)
	switch key := "k" + g.text(); g.IntN(6) {
	case 0:
		return fields{"type": "array", "items": inner}, []any{v, v}
	case 1:
		return fields{"type": "array", "prefixItems": []any{inner, other}, "minItems": g.IntN(3), "items": pick(g, true, false)}, []any{v, w}
	case 2:
		return fields{"anyOf": []any{inner, other}}, pick(g, v, w)
	case 3:
		name := fmt.Sprint("d", len(defs))
		defs[name] = inner
		return fields{"$ref": "#/$defs/" + name}, v
	case 4:
		return fields{"properties": fields{key: inner}, "additionalProperties": other}, fields{key: v, "more": w}
	default:
		return fields{"properties": fields{key: inner, "b": other, "self": fields{"$ref": "#"}}, "required": []string{key}}, fields{key: v, "b": w}
	}
}

// wild returns any mixture of keywords, with values of the right or the wrong kind.
func (g generator) wild(depth int) any {
	if depth == 0 {
		return pick[any](g, true, false, nil, 1, g.text(), fields{"type": "string"}, fields{"$ref": pick(g, "#", "#/$defs/a", "#/$defs/b", "#/items", "#/allOf/0", "#/x")})
	}
	s, sub := fields{}, func() any { return g.wild(g.IntN(depth)) }
	for range 1 + g.IntN(4) {
		switch g.IntN(8) {
		case 0:
			s["type"] = pick[any](g, "object", "array", "null", "wrong", []any{"object", "array", "integer", fields{}}, fields{})
		case 1:
			s[pick(g, "allOf", "anyOf", "oneOf", "prefixItems", "items", "enum", "const")] = []any{sub(), sub()}
		case 2, 3:
			s[pick(g, "properties", "patternProperties")] = fields{"a": sub(), g.text(): sub()}
		case 4:
			s["$defs"] = fields{"a": sub(), "b": sub()}
		case 5:
			s["required"], s["minItems"], s["nullable"] = []any{"a", g.text()}, g.IntN(3), pick(g, true, false)
		case 6:
			s["$ref"] = pick(g, "#", "#/$defs/a", "#/$defs/b", "#/properties/a")
		default:
			s[pick(g, "items", "additionalItems", "additionalProperties", "description", "default", "required", "properties", "anyOf", "not", "pattern")] = sub()
		}
	}
	return s
}

func TestGeneratedSchemas(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(4, 26))}
	var tools []codemode.Tool
	var program, attempts strings.Builder
	for i := range 300 {
		defs := fields{}
		inner, instance := g.sound(4, defs)
		schema, _ := json.Marshal(fields{"type": "object", "properties": fields{"v": inner}, "$defs": defs})
		argument, _ := json.Marshal(fields{"v": instance})
		wild, _ := json.Marshal(g.wild(4))
		tools = append(tools, echo(fmt.Sprint("sound.f", i), string(schema)), echo(fmt.Sprint("wild.f", i), string(wild)))
		fmt.Fprintf(&program, "await sound.f%d(%s);\n", i, argument)
		fmt.Fprintf(&attempts, "await wild.f%d(%s).catch(e => { if (e.name != 'TypeError') throw e });\n", i, pick(g, string(argument), `{a: [1, {a: null}]}`, `[[], "a"]`))
	}
	api := codemode.New(tools)
	for _, problem := range api.Problems() {
		if strings.Contains(problem.Error(), `"sound.`) {
			t.Error(problem)
		}
	}
	wantValue(t, run(t, newRunner(t), api, program.String()+attempts.String()+"return 1"), "1")
	typeCheck(t, api, program.String())
}
