package script_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"testing/fstest"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

func Example() {
	runner, err := script.NewRunner(script.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	res, err := runner.Run(context.Background(), script.Request{
		Source: `return await tools.inc(41)`,
		Functions: script.Functions{
			"tools.inc": script.Func(func(ctx context.Context, n int) (int, error) { return n + 1, nil }),
		},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	var n int
	err = res.Decode(&n)
	fmt.Println(n, err)
	// Output: 42 <nil>
}

// A program reads the message of a js.Error, and of no other error.
func ExampleFunc_errors() {
	runner, err := script.NewRunner(script.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	errDown := errors.New("connect to 10.0.0.7: password refused")
	res, err := runner.Run(context.Background(), script.Request{
		Source: `await orders.get('A-9').catch(e => console.log(e.message))
await orders.list()`,
		Functions: script.Functions{
			"orders.get":  script.Func(func(id string) error { return js.Errorf("there is no order %s", id) }),
			"orders.list": script.Func(func() error { return errDown }),
		},
	})
	fmt.Println(res.Logs[0].Text)
	fmt.Println(err)
	fmt.Println(errors.Is(err, script.CodeException), errors.Is(err, errDown))
	// Output:
	// there is no order A-9
	// exception: HostError: orders.list failed on the host, which gives no details (line 2, column 14)
	// true true
}

func ExampleLoader() {
	runner, err := script.NewRunner(script.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	library := fstest.MapFS{"money.ts": {Data: []byte(`export const dollars = (cents: number) => cents / 100`)}}
	res, err := runner.Run(context.Background(), script.Request{
		Source: `import { dollars } from './money.ts'; return dollars(1250)`,
		Loader: func(_ context.Context, name string) (string, error) {
			source, err := fs.ReadFile(library, name)
			return string(source), err
		},
	})
	fmt.Println(res.Value, err)
	// Output: 12.5 <nil>
}
