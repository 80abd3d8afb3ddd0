package codemode_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/codemode"
)

func TestRender(t *testing.T) {
	api, runner := codemode.New([]codemode.Tool{echo("save", "")}), newRunner(t)
	const png = `{type: "image", data: "AQID", mimeType: "image/png"}`
	for _, c := range []struct{ source, text, images string }{
		{`return {z: 2n ** 64n, a: [await save("<é>")]}`, `{"z":18446744073709551616,"a":["<é>"]}`, `[]`},
		{`return 'a "b"\n\ud800'`, "a \"b\"\n\uFFFD", `[]`},
		{`return ""`, `""`, `[]`},
		{`console.log("a", 1); console.warn("b")`, "The program returned no value.\n\nLogs:\na 1\nwarn: b", `[]`},
		{`return ` + png, `{"type":"image","data":"[image 1, attached]","mimeType":"image/png"}`, `[{image/png [1 2 3]}]`},
		{
			`return {id: 9007199254740993n, a: [[` + png + `], {data: new Uint8Array([4]), alt: ` + png + `, mimeType: "image/gif", type: "image"}]}`,
			`{"id":9007199254740993,"a":[[{"type":"image","data":"[image 1, attached]","mimeType":"image/png"}],` +
				`{"data":"[image 2, attached]","alt":{"type":"image","data":"[image 1, attached]","mimeType":"image/png"},"mimeType":"image/gif","type":"image"}]}`,
			`[{image/png [1 2 3]} {image/gif [4]}]`,
		},
		{
			`return [{type: "image", data: "?", mimeType: "image/png"}, {type: "image", data: "AQID", mimeType: "text/html"}, {type: "image", mimeType: "image/png"}]`,
			`[{"type":"image","data":"?","mimeType":"image/png"},{"type":"image","data":"AQID","mimeType":"text/html"},{"type":"image","mimeType":"image/png"}]`, `[]`,
		},
	} {
		if reply := codemode.Render(run(t, runner, api, c.source), 0); reply.Text != c.text || fmt.Sprint(reply.Images) != c.images || reply.IsError {
			t.Errorf("%s\ngot  %+v\nwant %s %s", c.source, reply, c.text, c.images)
		}
	}

	reply := codemode.Render(run(t, runner, api, "await save({id: 1}); console.log('saved')\nthrow new RangeError('too far')"), 0)
	wantParts(t, reply.Text, "failed at line 2, column", "RangeError: too far", `1. save({"id":1}) completed: {"id":1}`, "Logs:\nsaved")
	if !reply.IsError {
		t.Error("a failure must be marked")
	}

	reply = codemode.Render(run(t, runner, api, `return Array.from({length: 21}, (_, i) => ({type: "image", data: new Uint8Array([i]), mimeType: "image/png"}))`), 0)
	if len(reply.Images) != 20 || !strings.Contains(reply.Text, "image cut") {
		t.Errorf("got %+v", reply)
	}
}

func TestRenderIsBoundedAndSaysWhatWasCut(t *testing.T) {
	api, runner := codemode.New([]codemode.Tool{echo("save", ""), echo("pay", "")}), newRunner(t)
	const noise = `const s = "é😀".repeat(9000); console.log("first" + s + "last");`
	completed := run(t, runner, api, noise+`return "start" + s + "end"`)
	failed := run(t, runner, api, noise+`await Promise.all(Array.from({length: 500}, (_, i) => save(s.slice(0, 99)))); await pay(); throw new Error(s)`)
	for limit, most := range map[int]int{0: 32 << 10, -1: 1024, 1: 1024, 1025: 1025, 1026: 1026, 5000: 5000} {
		value, failure := codemode.Render(completed, limit).Text, codemode.Render(failed, limit).Text
		wantParts(t, value, "start", "of 54008 bytes cut", "end", "first", "last")
		wantParts(t, failure, "at line 1", "bytes cut", "1 × pay completed", "500 × save completed", "the rest is cut", "last")
		for _, text := range []string{value, failure} {
			if len(text) > most || len(text) < most*9/10 || !utf8.ValidString(text) {
				t.Errorf("a limit of %d gave %d bytes, or invalid ones", limit, len(text))
			}
		}
	}
}
