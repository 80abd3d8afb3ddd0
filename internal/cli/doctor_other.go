//go:build !linux

package cli

func checkSystem() []finding { return nil }
