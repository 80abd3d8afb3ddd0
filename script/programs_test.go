package script_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
)

func TestProgramsThatModelsWrite(t *testing.T) {
	data, err := os.ReadFile("testdata/programs.jsonl")
	if err != nil || bytes.Count(data, []byte("\n")) != 32 {
		t.Fatal("want 32 programs", err)
	}
	runner := newRunner(t, script.Config{})
	for line := range bytes.Lines(data) {
		var p struct {
			Kind, Source string
			Value        script.Value
		}
		if err := json.Unmarshal(line, &p); err != nil {
			t.Fatal(err)
		}
		t.Run(p.Kind, func(t *testing.T) {
			wantValue(t, mustRun(t, runner, script.Request{Source: p.Source}), p.Value.String())
		})
	}
}

// The values in node.txt, which TestCases holds Paddock to, are Node's.
func TestNodeAgreesWithItsCases(t *testing.T) {
	version, _ := exec.Command("node", "-p", "parseInt(process.versions.node) >= 22").Output()
	testkit.Need(t, strings.TrimSpace(string(version)) == "true", "Node.js 22 or later")
	for _, c := range readCases(t, "testdata/cases/node.txt") {
		cmd := exec.Command("node", "-e", `(async () => {}).constructor(fs.readFileSync(0, 'utf8'))().then(v => console.log(JSON.stringify(v)))`)
		cmd.Stdin = strings.NewReader(c.source)
		if out, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != c.wants[0] {
			t.Errorf("%s: Node gives %s, %v", c.name, out, err)
		}
	}
}

func TestHowAProgramWasSavedChangesNothing(t *testing.T) {
	runner := newRunner(t, script.Config{})
	for _, program := range []string{
		"const s = `a\nb`\nif (input) nope()\ns.length // end", "async (n) => {\n  const s: string = `a\nb`; if (n) nope()\n  return s.length\n}",
	} {
		for _, c := range []struct {
			prefix, suffix string
			line           int
		}{{"", "", 3}, {"\ufeff", "\n", 3}, {"\ufeff#!/bin/node\n", "", 4}, {"\ufeff\n```ts\n", "\n```\n", 5}} {
			for _, end := range []string{"\n", "\r\n"} {
				req := script.Request{Source: strings.ReplaceAll(c.prefix+program+c.suffix, "\n", end)}
				wantValue(t, mustRun(t, runner, req), "3")
				req.Input = true
				if _, err := runner.Run(t.Context(), req); wantCode(t, err, script.CodeException, "nope").Line != c.line {
					t.Errorf("%q: got %v, want line %d", req.Source, err, c.line)
				}
			}
		}
	}
}

// Each statement changes n, and is awkward for whatever looks for the last one.
var awkward = []string{
	"n += `\nreturn 1;\nimport x from 'y';\n${n}\n`.length", "n += String.raw`\n}\n\\n`.length",
	"if (n % 2)\nn++\nelse\nn += 2", "do n++; while (n % 3)", "out: for (;;) { n++; break out }",
	"n += /[;}]\\//.test('}/') ? 1 : 2", "n = n || // a comment;\n5", "n += (\n/* one\ntwo;\n*/\n1)",
	"switch (n % 2) {\ncase 0: n++\ndefault: n++\n}", "try { n++; throw 1 } catch { n++ } finally { n++ }",
	"{ class A { static x = ++n } }", "n += [1]\n.map(x => {\nreturn x\n})[0]", "n += await tools.inc(0)",
	"if (n < 0) return 'never'", "n += 'main'.length", "(() => { n++ })()", "for (const x of [1, 2])\nn += x",
}

func TestLastExpressionIsLikeAReturn(t *testing.T) {
	runner, random := newRunner(t, script.Config{}), rand.New(rand.NewPCG(4, 4))
	endings := []string{"n", "[n,\nn]", "({ n })", "`${n}\n`", "await tools.inc(n)", "tools.inc(n)", "-n", "n > 5 ? // why\n'a' : 'b'", "new Set([n]).size + n", "(async () => n)()", "n += 1", "typeof n"}
	wrappers := []string{"LAST", "LAST", "try { AWKWARD; LAST } finally { AWKWARD }", "if (n < 0) { 0 } else { try { throw 1 } catch { AWKWARD; LAST } }"}
	for range 600 {
		body := []string{"let n = 1;\n", "let n: number = 1;\n"}[random.IntN(2)]
		for range random.IntN(5) {
			body += awkward[random.IntN(len(awkward))] + ";\n"
		}
		body += wrappers[random.IntN(len(wrappers))]
		body, last := strings.ReplaceAll(body, "AWKWARD", awkward[random.IntN(len(awkward))]), endings[random.IntN(len(endings))]
		want := mustRun(t, runner, script.Request{Source: strings.Replace(body, "LAST", "return ("+last+")", 1), Functions: tools()})
		body = strings.Replace(body, "LAST", last, 1)
		if got := mustRun(t, runner, script.Request{Source: body, Functions: tools()}); got.Value.String() != want.Value.String() {
			t.Fatalf("got %s, want %s:\n%s", got.Value, want.Value, body)
		}
	}
}
