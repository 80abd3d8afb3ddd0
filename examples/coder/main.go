// Command coder has a model change a git repository until its tests pass, and prints
// the diff. The sandbox has no network, so this machine or -image must have what they need.
//
//	go run ./examples/coder -provider openai -model MODEL -repo ./app -test 'make test' 'Fix the rounding.' >fix.patch
//
// If it is stopped, the same command goes on. To start afresh, give another -name.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/snapshot"
)

var (
	repo  = flag.String("repo", "", "the repository: a URL, OWNER/NAME on GitHub, or a path that starts with ./ or /")
	ref   = flag.String("ref", "", "its branch, tag or commit, if not the default")
	tests = flag.String("test", "make test", "the command that runs its tests")
	name  = flag.String("name", "coder", "the name of the task")
	image = flag.String("image", "", "an OCI image in place of this machine's /usr")
)

func main() {
	if flag.Parse(); *repo == "" || flag.NArg() != 1 {
		log.Fatal("give -provider, -model, -repo and one task")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := code(ctx, flag.Arg(0))
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func code(ctx context.Context, task string) (err error) {
	model, err := newModel()
	if err != nil {
		return err
	}
	// The host fetches the repository, so the sandbox gets no credential.
	entry := map[string]string{"type": "git_repo", "repo": *repo, "ref": *ref}
	text, _ := json.Marshal(map[string]any{"entries": map[string]any{".": entry}}) // it is only strings
	manifest, err := sandbox.ParseManifest(text, ".")
	if err != nil {
		return err
	}
	backend, err := local.New(local.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backend.Close()) }()

	res, err := agent.Run(ctx, backend, agent.Task{
		Prompt:       task,
		Instructions: "The workspace is a git checkout. Edit it with apply_patch, and leave no build products. This must pass: " + *tests,
		Model:        model,
		Capabilities: []agent.Capability{agent.Shell(), agent.Filesystem()},
		Sandbox:      sandbox.Config{Name: *name, Image: *image, Manifest: manifest, Fetch: sandbox.FetchConfig{HostPaths: true, HostCredentials: true}},
		Observe:      showCall,
	})
	if err != nil {
		return err
	}
	log.Printf("the model says: %q", res.Answer)
	if err := snapshot.WriteDiff(ctx, os.Stdout, res.Changes); err != nil {
		return err
	}
	return verify(ctx, backend, res.Snapshot)
}

// verify does not take the model's word: it runs the tests in a fork of the last step.
func verify(ctx context.Context, backend sandbox.Backend, from string) (err error) {
	fork, err := sandbox.Open(ctx, backend, sandbox.Config{From: from})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fork.Close()) }()
	res, err := fork.Run(ctx, sandbox.Shell(*tests))
	if err != nil {
		return err
	} else if res.ExitCode != 0 {
		return fmt.Errorf("the tests fail with status %d: %.2000q", res.ExitCode, string(res.Stderr)+string(res.Stdout))
	}
	log.Print("the tests pass")
	return nil
}
