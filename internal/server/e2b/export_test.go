package e2b

import (
	"maps"
	"slices"
)

// ControlPatterns lists the routes that take a key.
func ControlPatterns() []string { return slices.Sorted(maps.Keys(new(service).controls())) }
