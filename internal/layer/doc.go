// Package layer keeps the read-only layers of local sandboxes: the base made from
// the host, unpacked images and unpacked snapshots. Their files belong to a
// sandbox's user ids, so a child in a user namespace writes them.
package layer
