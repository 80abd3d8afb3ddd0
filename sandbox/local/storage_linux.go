package local

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/diskimage"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// chooseStorage decides where the sandbox's writes go.
func (l *launch) chooseStorage(ctx context.Context) error {
	l.plan.SharedMemory = l.spec.Limits.Memory / 4
	if l.named != nil {
		return l.storeLasting(ctx)
	}
	// Files in memory count against the memory limit. So that a full disk is a full
	// disk, and leaves room to run rm, they get at most half of it.
	room := l.limits.Memory / 2
	fits := room == 0 || l.limits.Disk <= room
	if (!fits || !diskimage.MemoryServes()) && l.backend.noDisks() == nil {
		f, err := os.CreateTemp(l.backend.path(locksDir), ".disk-")
		if err != nil {
			return err
		}
		os.Remove(f.Name())
		return l.useDisk(ctx, f, true)
	}
	if !fits && l.spec.Asked.Disk != 0 {
		return fmt.Errorf("the disk limit may be at most half of the memory limit, because the files are kept in memory: %w", l.backend.noDisks())
	} else if !fits {
		l.limits.Disk = room
	}
	l.plan.DataSize = l.limits.Disk
	return nil
}

func (l *launch) storeLasting(ctx context.Context) error {
	fresh := l.named.Record() == nil
	if fresh && l.backend.noDisks() == nil {
		l.kept.Disk = l.limits.Disk
	}
	if asked := l.spec.Asked.Disk; l.kept.Disk != 0 && asked != 0 && asked != l.kept.Disk {
		return fmt.Errorf("the disk of sandbox %s has %d bytes, and its size cannot be changed", l.named.name, l.kept.Disk)
	}
	l.limits.Disk = l.kept.Disk
	if l.kept.Disk != 0 {
		flags := os.O_RDWR
		if fresh {
			flags |= os.O_CREATE | os.O_EXCL
		}
		f, err := os.OpenFile(l.named.path(diskFile), flags, 0o600)
		if err != nil {
			return err
		}
		return l.useDisk(ctx, f, fresh)
	}
	reason := l.backend.noDisks()
	if reason == nil {
		reason = errors.New("the sandbox was made without a disk of its own")
	}
	if err := l.without(sandbox.LimitDisk, l.spec.Asked.Disk != 0, "a named sandbox's files are in a plain folder: "+reason.Error()); err != nil {
		return err
	}
	l.plan.DataDir = channel.Text(l.named.path(dataDir))
	if fresh {
		return layer.MakeOpen(l.named.path(dataDir))
	}
	return nil
}

// useDisk closes f.
func (l *launch) useDisk(ctx context.Context, f *os.File, format bool) error {
	defer f.Close()
	if format {
		shape := diskimage.Shape{Size: l.limits.Disk, UID: l.kept.IDs.UID, GID: l.kept.IDs.GID, Lasting: l.named != nil}
		if err := l.backend.disks.Format(ctx, f, shape); err != nil {
			return err
		}
	}
	mount, err := diskimage.Mount(ctx, f)
	if err == nil {
		l.plan.DataMount = l.give(mount)
	}
	return err
}
