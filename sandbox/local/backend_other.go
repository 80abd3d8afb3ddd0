//go:build !linux

package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

var errNotLinux = fmt.Errorf("local sandboxes need Linux: %w", errors.ErrUnsupported)

// Backend cannot be made on this system.
type Backend struct{}

// New fails on this system.
func New(Config) (*Backend, error) { return nil, errNotLinux }

// Start implements [sandbox.Backend].
func (*Backend) Start(context.Context, sandbox.Spec) (sandbox.Instance, error) {
	return nil, errNotLinux
}

// Prune fails on this system.
func (*Backend) Prune(context.Context) (int, error) { return 0, errNotLinux }

// Close does nothing on this system.
func (*Backend) Close() error { return nil }

// Snapshots returns the store of the sandboxes that are given no other.
func (*Backend) Snapshots() (*snapshot.Store, error) { return nil, errNotLinux }
