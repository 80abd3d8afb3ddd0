// Testserver is a small MCP server for tests. It speaks over stdio, or with -http
// on a loopback port, whose URL is then the first line that it prints.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var (
	overHTTP  = flag.Bool("http", false, "serve streamable HTTP")
	port      = flag.Int("port", 0, "the loopback port, if not any")
	plainJSON = flag.Bool("json", false, "answer HTTP requests with JSON instead of events")
	modern    = flag.Bool("modern", false, "refuse the initialize handshake, and keep no sessions")
	extra     = flag.Int("extra", 0, "offer this many further tools")
	pageSize  = flag.Int("page", 4, "list this many tools at a time")
	crash     = flag.String("crash", "", "print this to stderr and exit with status 3")
	hang      = flag.Bool("hang", false, "never answer")
	stubborn  = flag.Bool("stubborn", false, "outlive the end of input and SIGTERM")
	pidFile   = flag.String("pidfile", "", "write the process id to this file")
)

func main() {
	flag.Parse()
	if *stubborn {
		signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
	}
	if *pidFile != "" {
		if err := os.WriteFile(*pidFile, []byte(strconv.Itoa(os.Getpid())), 0o600); err != nil {
			log.Fatal(err)
		}
	}
	switch {
	case *crash != "":
		fmt.Fprintln(os.Stderr, *crash)
		os.Exit(3)
	case *overHTTP:
		log.Fatal(serveHTTP(newServer()))
	case !*hang:
		if err := newServer().Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			log.Print(err)
		}
	}
	if *hang || *stubborn {
		time.Sleep(5 * time.Minute)
	}
}

func serveHTTP(server *mcp.Server) error {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(*port))
	if err != nil {
		return err
	}
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	return http.Serve(listener, mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{JSONResponse: *plainJSON, Stateless: *modern},
	))
}
