// Command paddock runs code that AI agents write.
package main

import (
	"os"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
