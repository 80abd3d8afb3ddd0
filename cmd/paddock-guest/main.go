// Command paddock-guest is the small program that Paddock starts to run guest
// code. It has no use on its own: install it beside the program that uses Paddock.
package main

import (
	"fmt"
	"os"

	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/worker"
)

func main() {
	worker.RunIfAsked()
	jail.RunIfAsked()
	fmt.Fprintln(os.Stderr, "paddock-guest is started by Paddock. To run a script, use: paddock run")
	os.Exit(2)
}
