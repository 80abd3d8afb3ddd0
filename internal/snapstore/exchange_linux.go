package snapstore

import "golang.org/x/sys/unix"

func exchange(staged, dir string) error {
	if unix.Renameat2(unix.AT_FDCWD, staged, unix.AT_FDCWD, dir, unix.RENAME_EXCHANGE) == nil {
		return nil
	}
	return exchangeInSteps(staged, dir)
}
