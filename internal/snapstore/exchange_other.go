//go:build !linux

package snapstore

func exchange(staged, dir string) error { return exchangeInSteps(staged, dir) }
