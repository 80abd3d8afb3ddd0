package kubernetes

import (
	"context"
	"errors"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// Backend runs sandboxes in one namespace.
type Backend struct{}

// New returns a back end, which must be closed. It starts nothing yet.
func New(config Config) (*Backend, error) {
	_, err := config.settled()
	return &Backend{}, err
}

// Start implements [sandbox.Backend]. Use [sandbox.Open].
func (*Backend) Start(context.Context, sandbox.Spec) (sandbox.Instance, error) {
	return nil, errors.ErrUnsupported
}

// Ready returns how many warm pods are waiting.
func (*Backend) Ready() int { return 0 }

// Close ends the sandboxes that are still running.
func (*Backend) Close() error { return nil }
