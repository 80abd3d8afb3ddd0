// Package sandbox runs Linux programs in an environment that keeps its files and
// processes between calls, and that is cut off from the host.
//
// A [Backend] provides the place. Package local needs nothing but Linux:
//
//	backend, err := local.New(local.Config{})
//	defer backend.Close()
//	sb, err := sandbox.Open(ctx, backend, sandbox.Config{})
//	defer sb.Close()
//	res, err := sb.Run(ctx, sandbox.Shell("uname -a"))
//
// All that comes out of a sandbox, names and error messages included, is the
// word of the code that runs in it.
package sandbox
