package diskimage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/filelock"
)

const loopControl = "/dev/loop-control"

func findMkfs() (string, error) {
	for _, name := range []string{"mkfs.ext4", "/usr/sbin/mkfs.ext4", "/sbin/mkfs.ext4"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("mkfs.ext4 is missing: install e2fsprogs")
}

// Unavailable returns why this process cannot use disk images, or nil.
func Unavailable() error {
	if os.Geteuid() != 0 {
		return errors.New("only root can mount a disk of a fixed size")
	}
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("there are no loop devices: %w", err)
	}
	control.Close()
	// Root of a container may have the device, and yet not the right to mount.
	context, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("ext4 cannot be mounted: %w", err)
	}
	_ = unix.Close(context)
	_, err = findMkfs()
	return err
}

// MemoryServes reports whether tmpfs can take a disk's place. Before Linux 6.6, an
// overlay on it cannot rename a folder, or replace one of a lower layer.
func MemoryServes() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > 6 || major == 6 && minor >= 6
}

// Mount returns the disk in f as a mount that is in no namespace yet. Linux undoes
// all of it once the last user has gone, even if this process was killed.
//
// The device keeps f, and with it a lock, so a disk is never mounted twice.
func Mount(ctx context.Context, f *os.File) (*os.File, error) {
	if _, err := filelock.Retry(ctx, nil, func() (any, error) { return nil, filelock.Set(f, filelock.Exclusive) }); err != nil {
		return nil, err
	}
	device, err := attach(f)
	if err != nil {
		return nil, fmt.Errorf("attach the sandbox's disk: %w", err)
	}
	defer device.Close()
	fs, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer func() { _ = unix.Close(fs) }()
	// With discard, what the sandbox deletes is free on the host again.
	err = errors.Join(unix.FsconfigSetString(fs, "source", device.Name()), unix.FsconfigSetFlag(fs, "discard"), unix.FsconfigSetFlag(fs, "noinit_itable"))
	if err == nil {
		err = unix.FsconfigCreate(fs)
	}
	var mount int
	if err == nil {
		mount, err = unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	}
	if err != nil {
		return nil, fmt.Errorf("mount the sandbox's disk %s: %w", f.Name(), err)
	}
	return os.NewFile(uintptr(mount), "disk"), nil
}

func attach(f *os.File) (*os.File, error) {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(f.Fd()), Size: 4096, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO}}
	for tries := 0; ; tries++ {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		device, err := os.OpenFile("/dev/loop"+strconv.Itoa(number), os.O_RDWR, 0)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
				return device, nil
			}
			device.Close()
		}
		// Another process took it first, or it is still being let go.
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) || tries == 1000 {
			return nil, err
		}
	}
}
