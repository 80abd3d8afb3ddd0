// A host program with cgo, and with a C thread that exists before Go starts.
package main

/*
#include <pthread.h>
#include <unistd.h>
static void *rest(void *unused) { for (;;) sleep(1); return 0; }
__attribute__((constructor)) static void begin(void) { pthread_t t; pthread_create(&t, 0, rest, 0); }
static int twice(int n) { return 2 * n; }
*/
import "C"

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/paddock-sandbox/paddock/script"
)

func main() {
	runner, err := script.NewRunner(script.Config{})
	if err != nil {
		panic(err)
	}
	functions := script.Functions{"twice": script.Func(func(n int) int { return int(C.twice(C.int(n))) })}
	// TypeScript makes the worker start goroutines, collect garbage and so add threads.
	for range 50 {
		res, err := runner.Run(context.Background(), script.Request{Source: `const n: number = await twice(21); return n`, Functions: functions})
		if err != nil || res.Value.String() != "42" {
			panic(fmt.Sprint(res.Value, err))
		}
	}
	functions["hold"] = script.Func(func() { fmt.Println("ok"); io.Copy(io.Discard, os.Stdin) })
	runner.Run(context.Background(), script.Request{Source: `hold(); for (let i = 0; i < 1e5; i++); new Array(2 ** 32 - 1).sort()`, Functions: functions})
}
