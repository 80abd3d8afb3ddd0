package docker

import (
	"context"
	"time"
)

// Sweep is what a back end's first start does, with another time.
func (b *Backend) Sweep(ctx context.Context, before time.Time) error {
	return b.engine.sweep(ctx, before)
}

// HangUp ends the idle connections, as an engine's restart does.
func (b *Backend) HangUp() { b.engine.transport.CloseIdleConnections() }
