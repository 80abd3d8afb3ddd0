package cli

import "os"

// notifyResize does nothing, as Windows has no signal for it.
func notifyResize(chan<- os.Signal) {}
