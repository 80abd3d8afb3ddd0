package sdktest

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestTypeScript(t *testing.T) {
	app, server := install(t), servertest.Shared(t)
	manual := examples(t, "ts")
	for i, e := range manual {
		app.write(t, fmt.Sprintf("manual%d.ts", i), e.source)
	}
	app.write(t, "openapi.json", string(server.Do(t, "GET /v1/openapi.json", nil).Body))
	app.run(t, "node", "node_modules/openapi-typescript/bin/cli.js", "openapi.json", "-o", "openapi.d.ts")
	// This checks the tests and the manual against the packed declarations, and those against the document.
	app.run(t, "node", "node_modules/typescript/bin/tsc", "-p", "tsconfig.consumer.json")

	for _, name := range []string{"runs", "sandbox", "ai", "declarations"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Log(app.as(server.Client).run(t, "node", "--test-reporter=spec", name+".test.js"))
		})
	}
	t.Run("tasks", func(t *testing.T) {
		t.Parallel()
		model := modeltest.NewKeyless(t, modeltest.Turns(
			modeltest.Use("exec_command", map[string]any{"cmd": "echo 42 > answer.txt"}), modeltest.Say("It is in answer.txt."), modeltest.Say("You are welcome.")))
		own := servertest.Start(t, servertest.Options{Args: []string{"--resolve", "model.example=" + strings.TrimPrefix(model.BaseURL(modeltest.Anthropic), "http://")}})
		t.Log(app.as(own.Client).run(t, "node", "--test-reporter=spec", "tasks.test.js"))
	})
	t.Run("manual", func(t *testing.T) {
		t.Parallel()
		for i, e := range manual {
			if e.output != "" {
				e.expect(t, app.as(server.Tenant(t).As(t, api.Agent)).run(t, "node", fmt.Sprintf("manual%d.js", i)))
			}
		}
	})
}

func TestPython(t *testing.T) {
	_, err := exec.LookPath("python3")
	testkit.Need(t, err == nil, "python3 on PATH")
	app := project{dir: t.TempDir()}.as(servertest.Shared(t).Tenant(t).As(t, api.Agent))
	e := examples(t, "python")[0]
	e.expect(t, app.run(t, "python3", "-c", e.source))
}

func (p project) as(c servertest.Client) project {
	p.env = []string{"PADDOCK_URL=" + c.URL, "PADDOCK_API_KEY=" + c.Key, "NO_COLOR=1"}
	return p
}

// example is a block of docs/sdk.md. Its output is what its comments say that it prints.
type example struct{ source, output string }

var prints = regexp.MustCompile(`(?://|#) prints (.*\n)`)

func examples(t *testing.T, language string) (all []example) {
	t.Helper()
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, root+"/docs/sdk.md"), -1) {
		var output strings.Builder
		for _, line := range prints.FindAllStringSubmatch(block[1], -1) {
			output.WriteString(line[1])
		}
		all = append(all, example{block[1], output.String()})
	}
	if len(all) == 0 || all[0].output == "" {
		t.Fatalf("the manual's first example in %s must say what it prints", language)
	}
	return all
}

func (e example) expect(t *testing.T, output string) {
	t.Helper()
	if output != e.output {
		t.Errorf("%s\nprinted:\n%s", e.source, output)
	}
}
