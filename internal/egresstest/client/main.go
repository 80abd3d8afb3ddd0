// Command client is a Go program for the tests to run in a sandbox. It has no
// settings for proxies or certificates.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/coder/websocket"
)

func main() {
	run := map[string]func(string) error{"get": get, "websocket": talk}[os.Args[1]]
	if err := run(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func get(url string) error {
	resp, err := http.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	fmt.Print(resp.Proto, " ")
	_, err = io.Copy(os.Stdout, resp.Body)
	return err
}

func talk(url string) error {
	ctx := context.Background()
	conn, _, err := websocket.Dial(ctx, url, nil) //nolint:bodyclose // the library does
	if err != nil {
		return err
	}
	if err := conn.Write(ctx, websocket.MessageText, []byte("ping")); err != nil {
		return err
	}
	_, reply, err := conn.Read(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s", reply)
	return conn.Close(websocket.StatusNormalClosure, "")
}
