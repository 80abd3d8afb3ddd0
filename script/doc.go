// Package script runs JavaScript or TypeScript that nobody trusts against Go
// functions that you choose.
//
// A program is the body of an async function. Each run has a fresh heap in a
// confined worker process, and can reach only the [Functions] in its [Request].
//
// Workers run paddock-guest if [Config] names it or it lies beside the
// executable. Otherwise the executable starts itself again, and importing this
// package is what turns that copy into a worker. Some init functions of the
// application run first there, with an empty environment and working folder.
package script

import "github.com/paddock-sandbox/paddock/internal/worker"

func init() { worker.RunIfAsked() }
