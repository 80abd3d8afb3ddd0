//go:build linux && !amd64

package workload

var refusedHere []uint32
