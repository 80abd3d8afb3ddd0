// Package taskhost lets an owner of sandboxes, such as the server, lend one to a task.
package taskhost

import (
	"context"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// Host is a back end whose tasks do not open their sandboxes themselves. Such a task
// must name its snapshot store.
type Host interface {
	TaskPlace() Place
}

// Place gives one run of a task its sandbox, and keeps other runs of the task waiting or out.
type Place interface {
	// Acquire returns the sandbox with the name in c, running. If there is none it makes
	// one as c says, and then a snapshot, if given, takes the place of c.From.
	Acquire(ctx context.Context, c sandbox.Config, snapshot string) (*sandbox.Sandbox, error)
	// Restore replaces the sandbox with one that has the files of a snapshot, and does not
	// save the present ones. After an error, the old one must still be released.
	Restore(ctx context.Context, sb *sandbox.Sandbox, snapshot string) (*sandbox.Sandbox, error)
	// Release ends the use of the sandbox, which may have ended by itself.
	Release(sb *sandbox.Sandbox) error
}
