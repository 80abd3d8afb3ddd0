package local

import "context"

// chooseLayers puts the layers of a snapshot, if any, above the base.
func (l *launch) chooseLayers(context.Context) error { return nil }
