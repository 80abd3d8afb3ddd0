// Package confine takes from the calling process, for good, the ability to
// reach anything but the descriptors that it is told to keep.
package confine

// Options says what a confined process retains.
type Options struct {
	// Read and Write are the descriptors to keep, beside standard error.
	Read, Write int
	// Memory is how much more writable memory the process may map.
	Memory uint64
}
