package exectree

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// findScript prints nothing unless find is GNU's. Then it prints the time, the shared
// mappings of all processes, and three fields for each file, each ended by a NUL.
const findScript = `cd "$0" || exit; find . -maxdepth 0 -printf '' 2>/dev/null || exit 0
date +%s; printf '\0'; grep -hs '^[^ ]* ...s ' /proc/[0-9]*/maps; printf '\0'
LC_ALL=C exec find . -ignore_readdir_race "$@" -printf '%p\0%l\0%y %m %s %n %D %i %T@ %C@ %F\0'`

// settled is how old a change must be for the next to be sure of another time.
const settled = 2 * time.Second

var (
	errNoFind = errors.New("find is not GNU's")
	globs     = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	kinds     = map[string]fstree.Kind{"f": fstree.File, "d": fstree.Dir, "l": fstree.Symlink, "p": fstree.FIFO}
)

// found is an entry, with the identity of a file that has several names.
type found struct {
	fstree.Entry
	identity string
}

// surveyor gathers the entries of a tree, within the default limits.
type surveyor struct {
	exclude []string
	meter   *fstree.Meter
	all     []found
}

func (s *surveyor) add(f found) error {
	if err := s.meter.Entry(&f.Entry); err != nil || f.Kind == 0 {
		return err
	}
	if f.Kind != fstree.File {
		f.Size = 0
	}
	s.all = append(s.all, f)
	return f.Validate()
}

// survey describes a folder and all below it, in the order of [fstree.Compare].
func (t Trees) survey(ctx context.Context, root string, exclude []string) ([]fstree.Entry, error) {
	s := &surveyor{exclude: exclude, meter: fstree.NewMeter(fstree.Limits{})}
	err := errNoFind
	if !t.Frozen() {
		err = t.find(ctx, root, s)
	}
	if errors.Is(err, errNoFind) {
		err = t.walk(ctx, root, ".", s)
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", root, err)
	}
	slices.SortFunc(s.all, func(a, b found) int { return fstree.Compare(a.Path, b.Path) })
	entries, firsts := make([]fstree.Entry, len(s.all)), map[string]string{}
	for i, f := range s.all {
		if first, seen := firsts[f.identity]; seen {
			f.Kind, f.Target, f.Size, f.Stamp = fstree.Hardlink, first, 0, fstree.Stamp{}
		} else if f.identity != "" {
			firsts[f.identity] = f.Path
		}
		entries[i] = f.Entry
	}
	return entries, nil
}

func (t Trees) find(ctx context.Context, root string, s *surveyor) error {
	args := []string{root}
	for _, path := range s.exclude {
		args = append(args, "-path", "./"+globs.Replace(path), "-prune", "-o")
	}
	ctx, cancel := context.WithCancel(ctx)
	output := snapstore.Produce(func(w io.Writer) error { return t.Script(ctx, nil, w, findScript, args...) })
	defer output.Close()
	defer cancel()
	fields := bufio.NewScanner(output)
	fields.Buffer(nil, 16<<20)
	fields.Split(func(data []byte, _ bool) (int, []byte, error) {
		if i := bytes.IndexByte(data, 0); i >= 0 {
			return i + 1, data[:i], nil
		}
		return 0, nil, nil
	})
	whole := true
	next := func() string {
		whole = whole && fields.Scan()
		return fields.Text()
	}
	now, mappings := next(), next()
	if !whole && fields.Err() == nil {
		return errNoFind
	}
	began, _ := nanos(strings.TrimSpace(now)) // without it nothing gets a stamp
	mapped := map[string]bool{}
	for line := range strings.Lines(mappings) {
		if columns := strings.Fields(line); len(columns) > 4 {
			mapped[columns[4]] = true
		}
	}
	for {
		path, target, status := next(), next(), next()
		if !whole {
			return fields.Err()
		}
		f, err := parseFound(path, target, status, began-int64(settled), mapped)
		if err == nil {
			err = s.add(f)
		}
		if err != nil {
			return err
		}
	}
}

// parseFound gives a stamp by the rules of [fstree.List].
func parseFound(path, target, status string, before int64, mapped map[string]bool) (f found, err error) {
	v := strings.SplitN(status, " ", 9)
	if len(v) != 9 || len(status) > 256 {
		return f, fmt.Errorf("%w: find printed %.100q", fstree.ErrInvalid, status)
	}
	mode, badMode := strconv.ParseUint(v[1], 8, 12)
	size, badSize := strconv.ParseInt(v[2], 10, 64)
	inode, badInode := strconv.ParseUint(v[5], 10, 64)
	modified, badTime := nanos(v[6])
	changed, badChange := nanos(v[7])
	if errors.Join(badMode, badSize, badInode, badTime, badChange) != nil {
		return f, fmt.Errorf("%w: find printed %.100q", fstree.ErrInvalid, status)
	}
	f.Entry = fstree.Entry{Path: strings.TrimPrefix(path, "./"), Kind: kinds[v[0]], Mode: uint32(mode), ModTime: modified, Size: size, Target: target}
	if f.Kind == fstree.File && v[3] != "1" {
		f.identity = v[4] + " " + v[5]
	}
	if f.Kind == fstree.File && changed > 0 && changed < before && !mapped[v[5]] && v[8] != "tmpfs" {
		f.Stamp = fstree.Stamp{Inode: inode, ChangeTime: changed}
	}
	return f, nil
}

// nanos reads seconds with a fraction.
func nanos(text string) (int64, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	seconds, err := strconv.ParseInt(whole, 10, 64)
	part, badPart := strconv.ParseUint((fraction + "000000000")[:9], 10, 32)
	return fstree.Nanos(time.Unix(seconds, int64(part))), errors.Join(err, badPart)
}

// walk asks for one folder at a time. It sees no hard links, and gives no stamps.
func (t Trees) walk(ctx context.Context, root, folder string, s *surveyor) error {
	at := root + "/" + folder
	if folder == "." {
		top, err := t.Entry(ctx, root, true)
		if top.Path, at = ".", root; err == nil {
			err = s.add(found{Entry: top})
		}
		if err != nil {
			return err
		}
	}
	members, err := t.Entries(ctx, at)
	if errors.Is(err, fs.ErrNotExist) && folder != "." {
		return nil
	} else if err != nil {
		return err
	}
	for _, e := range members {
		if e.Path == "." || strings.Contains(e.Path, "/") {
			return fmt.Errorf("%w: a folder has the member %.100q", fstree.ErrInvalid, e.Path)
		}
		if e.Path = fstree.Join(folder, e.Path); slices.Contains(s.exclude, e.Path) {
			continue
		}
		if err = s.add(found{Entry: e}); err == nil && e.Kind == fstree.Dir {
			err = t.walk(ctx, root, e.Path, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
