package treetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Dir is t.TempDir for trees with read-only folders.
func Dir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { unlock(dir) })
	return dir
}

func unlock(dir string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}

// Tree has a line about each path.
type Tree map[string]string

// Describe gives the type, mode, owner, time, content and first hard link of every
// path below dir, and of dir itself.
func Describe(t testing.TB, dir string) Tree {
	t.Helper()
	tree, first := Tree{}, map[uint64]string{}
	Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		rel, _ := filepath.Rel(dir, path)
		st := info.Sys().(*syscall.Stat_t)
		line := fmt.Sprintf("%v %d:%d %d", info.Mode(), st.Uid, st.Gid, info.ModTime().UnixNano())
		if first[st.Ino] == "" {
			first[st.Ino] = rel
		} else if !info.IsDir() && st.Nlink > 1 {
			line += " same as " + first[st.Ino]
		}
		var detail string
		if info.Mode().IsRegular() {
			detail, err = digest(path, info.Size())
		} else if info.Mode().Type() == fs.ModeSymlink {
			detail, err = os.Readlink(path)
		}
		tree[rel] = line + " " + detail
		return err
	}))
	return tree
}

// digest hashes the pages that are not zero, with their offsets, and skips holes.
func digest(path string, size int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h, page := sha256.New(), make([]byte, 4096)
	for at := int64(0); ; at += 4096 {
		if at, err = f.Seek(at, unix.SEEK_DATA); err != nil {
			return fmt.Sprintf("%d %.8x", size, h.Sum(nil)), nil
		}
		n, err := f.ReadAt(page, at)
		if err != nil && err != io.EOF {
			return "", err
		}
		if bytes.Count(page[:n], []byte{0}) < n {
			h.Write(append(fmt.Append(nil, at), page[:n]...))
		}
	}
}

// Equal fails the test unless dir is as wanted.
func Equal(t testing.TB, dir string, want Tree) {
	t.Helper()
	got := Describe(t, dir)
	all := maps.Clone(got)
	maps.Copy(all, want)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if got[path] != want[path] {
			t.Fatalf("%q\n   is %q\nwant %q", path, got[path], want[path])
		}
	}
}

var names = []string{
	"a", "a.b", "a-b", "a b", "A", "!", "é", "é", "日本語", "\xff\xfe", "caf\xe9", "new\nline", `back\slash`, "-rf", "...",
	".wh.x", "*", strings.Repeat("n", 250),
}

// Change makes count random changes below dir: new files of every kind, edits,
// renames, deletions, modes, owners and times.
func Change(t testing.TB, dir string, r *rand.Rand, count int) {
	t.Helper()
	unlock(dir)
	folders, files := []string{dir}, []string(nil)
	Must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && len(path) < 1500 {
			folders = append(folders, path)
		} else if err == nil && d.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	}))
	pick := func(from []string) string { return from[r.IntN(len(from))] }
	for range count {
		// A change may fail, since an earlier one may have taken its path away.
		path := filepath.Join(pick(folders), pick(names)+pick([]string{"", fmt.Sprint(r.IntN(100))}))
		switch op := r.IntN(20); {
		case op < 3:
			if os.Mkdir(path, 0o700) == nil && len(path) < 1500 {
				folders = append(folders, path)
			}
		case op < 11 || len(files) == 0:
			files = append(files, path)
			scribble(path, os.O_CREATE|os.O_EXCL, r)
		case op == 11:
			_ = os.Symlink(pick([]string{"/nowhere/at/all", "../missing", "missing\xff", "./a//b/", strings.Repeat("t/", 200)}), path)
		case op == 12:
			_ = os.Link(pick(files), path)
		case op == 13:
			_ = unix.Mkfifo(path, 0o640)
		case op < 16:
			scribble(pick(files), 0, r)
		case op == 16:
			_ = os.Rename(pick(files), path)
		case op == 17:
			os.Remove(pick(files))
		case op == 18 && r.IntN(3) == 0:
			if folder := pick(folders); folder != dir {
				_ = os.RemoveAll(folder)
			}
		default:
			path = pick(append(files[:len(files):len(files)], folders...))
			_ = os.Lchown(path, r.IntN(3)*1000, r.IntN(3)*1000)
			time := unix.NsecToTimespec(r.Int64N(4e18) - 1e18)
			_ = unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{time, time}, unix.AT_SYMLINK_NOFOLLOW)
		}
	}
	for _, path := range append(files, folders[2:]...) {
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSymlink && r.IntN(8) == 0 {
			_ = unix.Chmod(path, r.Uint32N(0o10000)|0o500)
		}
	}
}

func scribble(path string, flags int, r *rand.Rand) {
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|flags, 0o644)
	if err != nil {
		return
	}
	defer f.Close()
	switch shape := r.IntN(30); {
	case shape < 3:
		_ = f.Truncate(0)
	case shape == 3:
		_, _ = f.WriteString(Noise(r.Uint64N(3), r.IntN(3<<20)))
	case shape == 4:
		_, _ = f.Write(make([]byte, r.IntN(200_000)))
	case shape < 8:
		for range r.IntN(4) {
			_, _ = f.WriteAt([]byte(Noise(r.Uint64(), r.IntN(9000))), r.Int64N(1<<r.IntN(24)))
		}
		_ = f.Truncate(r.Int64N(16 << 20))
	default:
		_, _ = f.WriteString(Noise(r.Uint64N(50), r.IntN(1<<r.IntN(14))))
	}
}
