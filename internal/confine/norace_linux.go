//go:build !race

package confine

const shadowFactor = 1
