// Package hostbase makes the default root of a local sandbox from the host: its /usr,
// shown as it is, and a small layer with all else, which is generated.
package hostbase
