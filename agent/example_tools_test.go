package agent_test

import (
	"context"
	"fmt"
	"log"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// The built-in tools work in the loop of any SDK.
func ExampleKit_Call() {
	ctx := context.Background()
	kit, err := agent.Compose(agent.Shell(), agent.Filesystem(), agent.Interpreter())
	if err != nil {
		log.Fatal(err)
	}
	backend, err := local.New(local.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = backend.Close() }()
	sb, err := sandbox.Open(ctx, backend, sandbox.Config{Manifest: kit.Manifest()})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = sb.Close() }()

	// These go into each request to the model.
	fmt.Println(kit.Instructions())
	for _, tool := range kit.Definitions() {
		fmt.Println(tool.Name, tool.Description, string(tool.InputSchema))
	}

	// Each call in its reply is made like this, and the output is sent back.
	out, err := kit.Call(ctx, sb, "exec_command", []byte(`{"cmd": "uname"}`))
	if err != nil {
		log.Fatal(err) // the context has ended, or the sandbox has
	}
	fmt.Println(out.Text, out.IsError, len(out.Images))
}
