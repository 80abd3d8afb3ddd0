package jail

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// runIdle keeps a container open for relays.
func runIdle() error {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM)
	<-stop
	return nil
}

// runRelay ends when either side does. All that it carries is inside TLS.
func runRelay() error {
	conn, err := net.Dial("tcp4", fmt.Sprint("127.0.0.1:", ClaimPort))
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	relay := func(to io.Writer, from io.Reader) {
		readErr, _ := pump(to, from) // a side that takes no more has hung up
		ended <- readErr
	}
	go relay(conn, os.Stdin)
	go relay(os.Stdout, conn)
	return <-ended
}
