// A host that resumes a stored continuation once its standard input is closed,
// and prints each effect. Arguments: database, token, interruption, lease, guest.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/pgstore"
	"github.com/paddock-sandbox/paddock/script/sqlitestore"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func main() {
	ctx := context.Background()
	c := script.ContinuationConfig{Keys: [][]byte{bytes.Repeat([]byte{'k'}, 32)}, Lease: must(time.ParseDuration(os.Args[4]))}
	if strings.HasPrefix(os.Args[1], "postgres") {
		c.Store = must(pgstore.Open(ctx, os.Args[1]))
	} else {
		c.Store = must(sqlitestore.Open(ctx, os.Args[1]))
	}
	runner := must(script.NewRunner(script.Config{Continuations: c, GuestPath: os.Args[5]}))
	defer runner.Close()
	work := script.Func(func(name string) string {
		time.Sleep(time.Millisecond)
		fmt.Println("effect", name)
		time.Sleep(time.Millisecond)
		return name
	})
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
	res, err := runner.Resume(ctx, script.ResumeRequest{
		Continuation: os.Args[2], Answers: map[string]any{os.Args[3]: true},
		Functions: script.Functions{"ask": work, "work": work, "safe": work.Idempotent()},
	})
	switch {
	case errors.Is(err, script.ErrAlreadyResumed), errors.Is(err, script.ErrResumeInProgress):
		fmt.Println("refused")
	case err != nil:
		fmt.Println("error", err)
	default:
		fmt.Println("value", res.Value)
	}
}
