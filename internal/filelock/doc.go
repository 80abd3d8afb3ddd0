// Package filelock holds locks between processes. A lock belongs to its open file,
// so a child that is given the file holds the lock too.
package filelock
