//go:build unix

package quickjs

import (
	"unsafe"

	"golang.org/x/sys/unix"
	"modernc.org/libc"
)

const anonymous = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE

// reservePages returns zeroed memory that costs nothing until it is touched.
func reservePages(size uintptr) (uintptr, error) {
	p, err := unix.MmapPtr(-1, 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, anonymous)
	return uintptr(p), err
}

// discardPages gives pages back to the system. They read as zero afterwards.
func discardPages(p, size uintptr) error {
	_, err := unix.MmapPtr(-1, 0, unsafe.Add(nil, p), size, unix.PROT_READ|unix.PROT_WRITE, anonymous|unix.MAP_FIXED)
	return err
}

// useUTC keeps the C library from looking for the machine's time zone.
func useUTC(vm *VM) {
	libc.Xsetenv(vm.tls, vm.cString("TZ"), vm.cString("UTC"), 1)
}
