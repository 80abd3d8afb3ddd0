// Package diskmeter holds a container to a disk limit where no file system does: it
// adds up the files, and stops the workload that makes them grow past the limit.
//
// Adding up takes a walk of the whole root, so it waits until cheap signs allow
// that the limit has been passed: the fall of the disk's free space, which neighbours
// share, and what the guest and its ended children have written.
package diskmeter
