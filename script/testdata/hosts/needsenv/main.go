// A host program whose init needs its environment.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/paddock-sandbox/paddock/script"
	_ "github.com/paddock-sandbox/paddock/script/testdata/hosts/needsenv/early"
)

func main() {
	runner, err := script.NewRunner(script.Config{GuestPath: os.Getenv("GUEST")})
	if err != nil {
		panic(err)
	}
	defer runner.Close()
	res, err := runner.Run(context.Background(), script.Request{Source: `return 42`})
	fmt.Println(res.Value, err)
}
