package agent_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func bringing(t *testing.T, name, file, content string) agent.Capability {
	t.Helper()
	m, err := sandbox.NewManifest("", fstest.MapFS{file: {Data: []byte(content)}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return agent.Capability{Name: name, Instructions: "Read " + file + ".", Manifest: m}
}

func TestCapabilitiesCompose(t *testing.T) {
	a, b := bringing(t, "a", "a", "1"), bringing(t, "b", "b", "2")
	kit, err := agent.Compose(a, b)
	if err != nil || kit.Instructions() != "Read a.\n\nRead b." {
		t.Fatalf("got %+v, %v", kit, err)
	}
	task := newTask(t, plays(shTurn("cat a b c")), a, b)
	task.Sandbox.Manifest = bringing(t, "c", "c", "3").Manifest
	wantAnswer(t, task, "123")
}

func TestClashes(t *testing.T) {
	with := func(change func(*agent.Tool)) agent.Capability {
		c := bareShell()
		c.Name = "other"
		change(&c.Tools[0])
		return c
	}
	app := func(names ...string) agent.Capability {
		var tools []codemode.Tool
		for _, name := range names {
			tools = append(tools, outside("").tool(name))
		}
		return agent.CodeMode(agent.CodeModeConfig{Tools: tools})
	}
	many := agent.Capability{Name: "many"}
	for i := range 129 {
		many.Tools = append(many.Tools, with(func(t *agent.Tool) { t.Name = fmt.Sprint("t", i) }).Tools...)
	}
	for want, capabilities := range map[string][]agent.Capability{
		"sh has a tool sh too":       {bareShell(), with(func(*agent.Tool) {})},
		"other has a tool execute":   {app(), with(func(t *agent.Tool) { t.Name = "execute" })},
		"capability b: ":             {bringing(t, "a", "f", "1"), bringing(t, "b", "f", "2")},
		"has no name":                {{}},
		"cannot name a tool":         {with(func(t *agent.Tool) { t.Name = "a.b" })},
		"has no function":            {with(func(t *agent.Tool) { t.Call = nil })},
		`"type": "object"`:           {with(func(t *agent.Tool) { t.InputSchema = json.RawMessage(`{"type":"string"}`) })},
		"schema is unusable":         {with(func(t *agent.Tool) { t.InputSchema = json.RawMessage(`{"type":"object","$ref":"#/nowhere"}`) })},
		"the group sandbox is taken": {app("sandbox.sh")},
		`tool "bank.pay"`:            {app("bank.pay", "bank.pay")},
		"belongs to JavaScript":      {app("Math.pay")},
		"the limit is 128":           {many},
	} {
		if _, err := agent.Compose(capabilities...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCodeModeWithoutTheLoop(t *testing.T) {
	world := newOutside(t)
	tools := []codemode.Tool{world.tool("bank.pay")}
	for i := range 400 {
		tools = append(tools, world.tool(fmt.Sprint("filler.function", i)))
	}
	kit, err := agent.Compose(bareShell(), agent.CodeMode(agent.CodeModeConfig{Tools: tools, GuestPath: localtest.Config(t).GuestPath}))
	if err != nil {
		t.Fatal(err)
	}
	if definitions := kit.Definitions(); len(definitions) != 3 || len(definitions[1].Description) > 16<<10 {
		t.Fatalf("got %.300v", definitions)
	}
	sb := localtest.Open(t, sandbox.Config{})
	if out, err := kit.Call(t.Context(), sb, "search_api", []byte(`{"query":"bank"}`)); err != nil || !strings.Contains(out.Text, "pay(") {
		t.Errorf("got %+v, %v", out, err)
	}
	code := `return await bank.pay({to: await sandbox.sh({script: "printf a"})}) + ", " + typeof sandbox.execute`
	if out, err := kit.Call(t.Context(), sb, "execute", []byte(field("code", code))); err != nil || out.Text != "paid a, undefined" || world.String() != "a" {
		t.Errorf("got %+v, %v", out, err)
	}
}
