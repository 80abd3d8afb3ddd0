// Package diskimage gives a sandbox a disk of a fixed size: ext4 in a sparse file.
// Only the host's root can mount one. The sandbox never sees the device, so it cannot
// craft a file system for the kernel to read.
package diskimage
