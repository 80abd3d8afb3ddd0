package script_test

import (
	"bytes"
	"encoding/json"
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
