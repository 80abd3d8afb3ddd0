// Package fstree moves trees of files as one stream: [Pack] reads a folder into
// it, and [Unpack] writes it to a folder. Both work through open folders, one name
// at a time, so no link and no concurrent rename leads them out of the tree.
//
// The package is linked into the guest, and imports only the standard library and
// x/sys. Package tarfs converts to and from tar.
package fstree

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"time"
)

// Kind is the type of an entry. Its values are stored.
type Kind uint8

// The kinds of entries.
const (
	File Kind = iota + 1
	Dir
	Symlink
	Hardlink // another name for the earlier entry at Target
	FIFO
	Whiteout // the path is deleted from the layers below
)

func (k Kind) String() string {
	if k < File || k > Whiteout {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return [...]string{"file", "folder", "symbolic link", "hard link", "FIFO", "whiteout"}[k-1]
}

// Entry describes one member of a tree.
type Entry struct {
	Path     string // relative, clean and slash-separated, in any encoding; "." is the root
	Kind     Kind
	Mode     uint32 // within 0o7777
	UID, GID uint32
	ModTime  int64  // nanoseconds since 1970
	Size     int64  // of a File, holes included
	Target   string // of a Symlink or a Hardlink
	Opaque   bool   // a Dir that hides what the layers below have in it

	// Stamp is set on the files of a listing. See [List].
	Stamp Stamp
}

var (
	specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}
	typeBits    = map[Kind]fs.FileMode{Dir: fs.ModeDir, Symlink: fs.ModeSymlink, FIFO: fs.ModeNamedPipe, Whiteout: fs.ModeIrregular}
)

// FileMode returns the kind and the mode in the form of package fs.
func (e *Entry) FileMode() fs.FileMode {
	m := fs.FileMode(e.Mode).Perm() | typeBits[e.Kind]
	for flag, bit := range specialBits {
		if e.Mode&bit != 0 {
			m |= flag
		}
	}
	return m
}

// Stamp tells whether a file was touched: while it and the rest of the entry stay
// the same, so does the content. The zero Stamp promises nothing.
type Stamp struct {
	Inode      uint64
	ChangeTime int64
}

// MaxPath is the most bytes in a path or in the target of a link.
const MaxPath = 4095

var (
	// ErrInvalid is matched by the errors for a malformed stream or entry.
	ErrInvalid = errors.New("invalid file tree")
	// ErrLimit is matched by the errors for a tree beyond its [Limits].
	ErrLimit = errors.New("the file tree is too large")
)

// Validate reports why e cannot be part of a stream, if it cannot.
func (e *Entry) Validate() error {
	var why string
	switch link := e.Kind == Symlink || e.Kind == Hardlink; {
	case len(e.Path) > MaxPath || len(e.Target) > MaxPath:
		return fmt.Errorf("%w: %.100q has a path or target of over %d bytes", ErrLimit, e.Path, MaxPath)
	case !ValidPath(e.Path):
		why = "is not a clean path inside the tree"
	case e.Kind < File || e.Kind > Whiteout:
		why = "has an unknown kind"
	case e.Path == "." && e.Kind != File && e.Kind != Dir:
		why = "must be a file or a folder"
	case e.Mode > 0o7777:
		why = "has a mode beyond 07777"
	case e.Size < 0 || e.Size > 0 && e.Kind != File:
		why = "has an impossible size"
	case link != (e.Target != "") || strings.IndexByte(e.Target, 0) >= 0:
		why = "has an impossible target"
	case e.Kind == Hardlink && (!ValidPath(e.Target) || e.Target == "." || e.Target == e.Path):
		why = fmt.Sprintf("is a hard link to %q, which is not another file inside the tree", e.Target)
	case e.Opaque && e.Kind != Dir:
		why = "is opaque, but not a folder"
	default:
		return nil
	}
	return fmt.Errorf("%w: %q %s", ErrInvalid, e.Path, why)
}

// ValidPath is [fs.ValidPath] for any encoding. It refuses NUL.
func ValidPath(path string) bool {
	if path == "." {
		return true
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return strings.IndexByte(path, 0) < 0
}

// Split returns the folder and the name of a valid path.
func Split(path string) (parent, name string) {
	if i := strings.LastIndexByte(path, '/'); i >= 0 {
		return path[:i], path[i+1:]
	}
	return ".", path
}

// Join is the reverse of [Split].
func Join(parent, name string) string {
	if parent == "." {
		return name
	}
	return parent + "/" + name
}

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	return dir == "." || strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

// Compare orders paths as [Pack] does: a folder, then its members by the bytes of
// their names, each with all that is below it.
func Compare(a, b string) int {
	switch n := sharedPrefix(a, b); {
	case a == b:
		return 0
	case a == ".":
		return -1
	case b == ".":
		return 1
	case n == len(a):
		return -1
	case n == len(b), b[n] == '/':
		return 1
	case a[n] == '/', a[n] < b[n]:
		return -1
	}
	return 1
}

func sharedPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// Nanos converts t for an entry. Times before 1678 or after 2261 are clamped.
func Nanos(t time.Time) int64 {
	switch s := t.Unix(); {
	case s >= math.MaxInt64/int64(time.Second):
		return math.MaxInt64
	case s <= math.MinInt64/int64(time.Second):
		return math.MinInt64
	}
	return t.UnixNano()
}

// pathError names the entry at which err arose, and keeps its errno.
func pathError(op, path string, err error) error {
	if err == nil || errors.Is(err, ErrInvalid) || errors.Is(err, ErrLimit) {
		return err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
