// Command orders runs a TypeScript program against three Go functions. The
// program pauses for a refund, and a second process approves and resumes it.
package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/sqlitestore"
)

//go:embed program.ts
var program string

func main() {
	var err error
	if ctx := context.Background(); len(os.Args) == 3 {
		err = second(ctx, os.Args[1], os.Args[2])
	} else {
		err = first(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// withRunner gives use a runner whose paused runs are kept in dir. The store is
// what makes a continuation single-use, so that a refund cannot be made twice.
func withRunner(ctx context.Context, dir string, use func(*script.Runner) error) error {
	key, err := os.ReadFile(filepath.Join(dir, "key"))
	if err != nil {
		return err
	}
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "runs.db"))
	if err != nil {
		return err
	}
	runner, err := script.NewRunner(script.Config{Continuations: script.ContinuationConfig{Keys: [][]byte{key}, Store: store}})
	if err == nil {
		err = errors.Join(use(runner), runner.Close())
	}
	return errors.Join(err, store.Close())
}

func first(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "orders-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	key := make([]byte, 32)
	rand.Read(key)
	if err := os.WriteFile(filepath.Join(dir, "key"), key, 0o600); err != nil {
		return err
	}

	fmt.Println("The first process runs the program:")
	var res *script.Result
	err = withRunner(ctx, dir, func(runner *script.Runner) (err error) {
		res, err = runner.Run(ctx, script.Request{Source: program, Input: map[string]string{"customer": "acme"}, Functions: functions})
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("  %s: %s\n", res.Status, res.Interruptions[0].Payload)

	// All that is left of the run is a token and a row in the database.
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, dir, res.Continuation)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func second(ctx context.Context, dir, continuation string) error {
	fmt.Println("A second process approves, and resumes it:")
	return withRunner(ctx, dir, func(runner *script.Runner) error {
		paused, err := runner.Inspect(ctx, continuation, "")
		if err != nil {
			return err
		}
		req := script.ResumeRequest{Continuation: continuation, Answers: map[string]any{paused.Interruptions[0].ID: true}, Functions: functions}
		res, err := runner.Resume(ctx, req)
		if err != nil {
			return err
		}
		fmt.Printf("  %s: %s\n", res.Status, res.Value)

		_, err = runner.Resume(ctx, req)
		fmt.Printf("The same token again:\n  %v\n", err)
		return nil
	})
}
