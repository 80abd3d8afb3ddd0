//go:build race

package confine

// shadowFactor allows for the race detector's own record of each byte.
const shadowFactor = 8
