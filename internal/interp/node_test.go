//go:build linux

package interp

import (
	"strings"
	"testing"
)

func TestJavaScriptValues(t *testing.T) {
	r := start(t, JavaScript)
	for _, c := range [][2]string{
		{"const a = await Promise.resolve(41)", ""},
		{"a + 1;", "42"},
		{"function get() { return a }\nget()", "41"},
		{"let a = 'again'; get()", "'again'"},
		{"let a; a", ""},
		{"const {b, c: [d = 4, ...e], ...f} = {b: 1, c: [undefined, 5], g: 6}", ""},
		{"[b, d, e, f]", "[ 1, 4, [ 5 ], { g: 6 } ]"},
		{"class K { static n = 1 }\n[K.n]", "[ 1 ]"},
		{"class K { static n = 2 }; K.n", "2"},
		{"const early = later(); function later() { return 'hoisted' } early", "'hoisted'"},
		{"const later = 3; later", "3"},
		{"for (var i = 0; i < 3; i++) { var sq = i * i; let hidden }\nfor (var [k] of [[9]]);", ""},
		{"if (i) var one = 1; else var two = 2\n;[i, sq, k, one, two, typeof hidden]", "[ 3, 4, 9, 1, undefined, 'undefined' ]"},
		{"(() => { var local = 1 })(); typeof local", "'undefined'"},
		{"let n = 1\nn++\nawait 0\nn // end", "2"},
		{"const crypto = require('node:crypto'); typeof crypto.createHash", "'function'"},
		{"'use strict'; function self() { return this }\n[self()]", "[ undefined ]"},
		{"export const shared = 1; export function twice(v) { return 2 * v }; export default 5; twice(shared)", "2"},
		{"let sum = 0; for await (const v of [1, Promise.resolve(2)]) sum += v; sum", "3"},
		{"(async () => 'awaited')()", "'awaited'"},
		{"await require('vm').runInNewContext(`(${async () => (await 2) ** 2})()`)", "4"},
		{"`import x from 'y'; ${await 'await'}`", `"import x from 'y'; await"`},
		{"#!/usr/bin/env node\n({a: 1, n})", "{ a: 1, n: 2 }"},
		{"", ""},
	} {
		r.gives(c[0], c[1])
	}
	for code, want := range map[string]string{
		"({a: [1, 2.5, null, 'é']})": `{"a":[1,2.5,null,"é"]}`, "null": "null",
		"new Map": "", "[NaN]": "", "[,]": "", "1n": "", "const o = {}; o.o = o; o": "", "({get x() { throw 1 }})": "",
	} {
		equal(t, string(r.ok(code).Value().JSON), want)
	}
	res := r.ok("console.table([{a: 1, b: 'x'}, {a: 1.5, c: true}])")
	equal(t, res.Outputs[0].Table, &Table{[]Column{{"a", "number"}, {"b", "string"}, {"c", "boolean"}}, [][]any{{1.0, "x", nil}, {1.5, nil, true}}, 2, 3})
	contains(t, res.Stdout, "(index)")
	r.leftNoFiles()
}

func TestJavaScriptImports(t *testing.T) {
	r := start(t, JavaScript)
	r.write("old.cjs", "exports.n = 1")
	r.write("new.mjs", "export const n = 2; export default 'd'")
	r.gives("require('./old.cjs').n", "1")
	r.gives("import d, {\n n as m } from './new.mjs'\nimport * as all from './new.mjs'; import 'node:os'\n[d, m, all.n]", "[ 'd', 2, 2 ]")
	r.gives("(await import('./new.mjs')).n + m", "4")
	r.fails("\nimport {nope} from './new.mjs'", "SyntaxError", 2)

	r.fails("require('late')", "Error", 1)
	if r.try("import 'late'").Error == nil {
		t.Error("imported a missing package")
	}
	r.write("node_modules/late/package.json", `{"main": "lib.js"}`)
	r.write("node_modules/late/lib.js", "module.exports = 'installed'")
	r.gives("require('late')", "'installed'")
	r.gives("import late from 'late'; late", "'installed'")

	r.write("child.cjs", "process.send('forked')")
	r.gives("await require('events').once(require('child_process').fork('./child.cjs'), 'message').then(m => m[0])", "'forked'")
	r.gives("const {Worker} = require('worker_threads')\n"+
		"const w = new Worker(`require('worker_threads').parentPort.postMessage(7)`, {eval: true}); (await require('events').once(w, 'message'))[0]", "7")
}

func TestJavaScriptErrors(t *testing.T) {
	r := start(t, JavaScript)
	r.ok("const kept = 1\nfunction boom() {\n  throw new RangeError('far')\n}")
	e := r.fails("await 0\n\nboom()", "RangeError", 3)
	equal(t, e.Message, "far")
	contains(t, e.Traceback, "boom (<cell 1>:3)", "throw new RangeError('far')", "<cell 2>:3", "boom()")
	contains(t, r.fails("1\nlet = = 2", "SyntaxError", 2).Traceback, "let = = 2")
	equal(t, r.fails("throw 'text'", "Error", 0).Message, "text")
	r.fails("const kept = missing", "ReferenceError", 1)
	r.fails("process.exit(2)", "Exit", 1)
	r.fails("(function f() { f() })()", "RangeError", 1)

	res := r.ok("Promise.reject(new Error('dropped')); setTimeout(() => { throw new Error('late') }); await new Promise(r => setTimeout(r, 20))")
	contains(t, res.Stderr, "Uncaught Error: dropped", "Uncaught Error: late")
	r.gives("kept", "1")
}

func TestJavaScriptOutput(t *testing.T) {
	r := start(t, JavaScript)
	res := r.ok(`
const fs = require('fs'), cp = require('child_process')
console.log('%s', 'log'); process.stdout.write(Buffer.from([255, 10])); fs.writeSync(1, 'raw\n'); console.error('bad')
cp.execSync('cat; echo child', {stdio: 'inherit'})
await require('stream/promises').pipeline(require('stream').Readable.from(['piped']), process.stdout)
fs.readFileSync(0, 'utf8')`)
	equal(t, []string{res.Stdout, res.Stderr, res.Value().Text}, []string{"log\n\xff\nraw\nchild\npiped", "bad\n", "''"})
	equal(t, r.ok("console.log('x'.repeat(900000))").Stdout, strings.Repeat("x", 900000)+"\n")
}

func TestJavaScriptInterrupt(t *testing.T) {
	r := start(t, JavaScript)
	r.ok("let n = 0; const sleep = require('timers/promises').setTimeout; async function count() { for (;;) try { await sleep(1); n++ } catch {} }")
	for _, code := range []string{
		"for (;;) n++",
		"for (;;) console.log('x'.repeat(10000))",
		"await sleep(1); for (;;) n++",
		"await new Promise(() => setTimeout(() => { for (;;) n++ }))",
		"await new Promise(() => setImmediate(() => { for (;;) n++ }))",
		"await new Promise(() => process.nextTick(() => { for (;;) n++ }))",
		"for (;;) await n++",
		"await new Promise(() => {})",
		"await count()",
		"for await (const _ of require('timers/promises').setInterval(1)) n++",
		"Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)",
		"/(a+)+b/.test('a'.repeat(99))",
		"require('child_process').execSync('sleep 1000')",
	} {
		r.stops("console.log('go');\n" + code)
		if res := r.ok("const before = n; await sleep(20); process.nextTick(console.log, n - before); await sleep(1)"); res.Stdout != "0\n" {
			t.Errorf("%s\nwent on: %q", code, res.Stdout)
		}
	}
}
