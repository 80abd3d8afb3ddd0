// A worker that has been taken over. The program's source says how it lies.
package main

import (
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

func main() {
	out := os.NewFile(4, "")
	conn := protocol.NewConn(os.NewFile(3, ""), out)
	send := func(times int, r protocol.Report) {
		for range times {
			conn.SendReport(&r)
			conn.Flush()
		}
	}
	version := protocol.Version
	if os.Args[4] == "1234" { // the heap's capacity
		version = 999
	}
	send(1, protocol.Report{Kind: protocol.Hello, Version: version})
	start, err := conn.ReadStart()
	if err != nil {
		return
	}
	none := []byte{byte(wire.Array), 0}
	switch start.Source {
	case "unknown function":
		send(1, protocol.Report{Kind: protocol.Call, Function: 1, Value: none})
	case "too many calls":
		send(2000, protocol.Report{Kind: protocol.Call, Value: none})
	case "bad value":
		send(1, protocol.Report{Kind: protocol.Done, Value: []byte{byte(wire.Ref), 0}})
	case "huge message":
		out.Write([]byte{255, 255, 255, 127})
	case "module outside the root":
		send(1, protocol.Report{Kind: protocol.Import, Text: "../secret"})
	case "endless logs":
		send(1000, protocol.Report{Kind: protocol.Log, Text: strings.Repeat("x", 1000)})
	case "waits for nothing":
		send(1, protocol.Report{Kind: protocol.Idle, Blocked: 3})
	case "stops reading":
		send(1, protocol.Report{Kind: protocol.Call, Value: none})
		send(1, protocol.Report{Kind: protocol.Idle, Blocked: protocol.None, Timer: protocol.None})
	}
	time.Sleep(time.Minute)
}
