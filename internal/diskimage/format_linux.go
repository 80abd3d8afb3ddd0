package diskimage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Shape describes an empty disk.
type Shape struct {
	Size int64
	// UID and GID own its top folder.
	UID, GID int
	// Lasting gives it a journal, so that it outlasts a crash of the machine.
	Lasting bool
}

// Formatter makes empty disks. It remembers the last that mkfs made, and copies that
// for the next of the same shape. Its zero value is ready, and safe for concurrent use.
type Formatter struct{ last atomic.Pointer[blank] }

type blank struct {
	shape   Shape
	extents []extent
}

type extent struct {
	offset int64
	data   []byte
}

// maxBlank bounds what a Formatter keeps. A disk of 16 GiB takes under 200 KiB.
const maxBlank = 4 << 20

// Format makes f, which must be empty, a disk.
func (m *Formatter) Format(ctx context.Context, f *os.File, shape Shape) error {
	if err := f.Truncate(shape.Size); err != nil {
		return err
	}
	last := m.last.Load()
	if last == nil || last.shape != shape {
		if err := mkfs(ctx, f, shape); err != nil {
			return err
		}
		if extents, ok := extentsOf(f); ok {
			m.last.Store(&blank{shape, extents})
		}
		return nil
	}
	for _, e := range last.extents {
		if _, err := f.WriteAt(e.data, e.offset); err != nil {
			return err
		}
	}
	if shape.Lasting {
		return f.Sync()
	}
	return nil
}

// extentsOf returns all of f that is not a hole, unless that is too much.
func extentsOf(f *os.File) (all []extent, ok bool) {
	for end, size := int64(0), int64(0); ; {
		start, err := f.Seek(end, unix.SEEK_DATA)
		if err != nil {
			return all, errors.Is(err, unix.ENXIO)
		}
		end, err = f.Seek(start, unix.SEEK_HOLE)
		if size += end - start; err != nil || size > maxBlank {
			return nil, false
		}
		data := make([]byte, end-start)
		if _, err := f.ReadAt(data, start); err != nil {
			return nil, false
		}
		all = append(all, extent{start, data})
	}
}

func mkfs(ctx context.Context, f *os.File, shape Shape) error {
	program, err := findMkfs()
	if err != nil {
		return err
	}
	// Flexible groups of one: in larger ones, each folder that a start makes on a new
	// disk has Linux prepare the bitmaps of many groups.
	features := "^resize_inode,sparse_super2,flex_bg"
	if !shape.Lasting {
		features += ",^has_journal"
	}
	cmd := exec.CommandContext(ctx, program, "-q", "-F", "-b", "4096", "-i", "8192", "-m", "0", "-G", "1", "-O", features,
		"-E", fmt.Sprintf("lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=%d:%d", shape.UID, shape.GID), "/proc/self/fd/3")
	cmd.ExtraFiles = []*os.File{f}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("format the sandbox's disk: %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}
