// Package agent runs a model against a sandbox. The loop, the conversation and the
// model's key stay on the host, and the sandbox can be replaced at any step.
//
//	res, err := agent.Run(ctx, backend, agent.Task{
//		Prompt:  "Plot sales.csv by month.",
//		Model:   model, // from package openai or anthropic
//		Sandbox: sandbox.Config{Name: "sales", Manifest: manifest},
//	})
//
// Each step is saved with a snapshot, so the same call goes on after a crash. To use
// the tools in a loop of your own, see [Compose].
//
// All text meant for a model may be reworded in any release.
package agent
