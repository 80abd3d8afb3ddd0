package quickjs

import "golang.org/x/sys/windows"

// reservePages returns zeroed memory that takes no RAM until it is touched.
func reservePages(size uintptr) (uintptr, error) {
	return windows.VirtualAlloc(0, size, windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
}

// discardPages gives pages back to the system. They read as zero afterwards.
func discardPages(p, size uintptr) error {
	if err := windows.VirtualFree(p, size, windows.MEM_DECOMMIT); err != nil {
		return err
	}
	_, err := windows.VirtualAlloc(p, size, windows.MEM_COMMIT, windows.PAGE_READWRITE)
	return err
}

// useUTC has nothing to do: here the C library follows Go's time.Local.
func useUTC(*VM) {}
