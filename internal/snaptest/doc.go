// Package snaptest holds the tests of snapshots in real local sandboxes.
package snaptest
