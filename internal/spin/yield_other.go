//go:build unix && !linux

package spin

func yield() {}
