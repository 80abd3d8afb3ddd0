package channel

import "io"

// Duplex is a connection whose directions close one at a time.
type Duplex interface {
	io.ReadWriter
	CloseWrite() error
}

// Splice copies both ways until both have ended, or one has failed. The caller
// must then close both connections, which ends a copy that is still waiting.
func Splice(a, b Duplex) {
	done := make(chan error, 2)
	for _, pair := range [][2]Duplex{{a, b}, {b, a}} {
		go func() {
			_, err := io.Copy(pair[0], pair[1])
			if err == nil {
				err = pair[0].CloseWrite()
			}
			done <- err
		}()
	}
	if <-done == nil {
		<-done
	}
}
