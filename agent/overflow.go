package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/spool"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	// usualTokens and mostTokens bound the output in one reply.
	usualTokens, mostTokens = 10_000, 60_000

	overflowFolder   = sandbox.Workspace + "/" + scratch + "/output"
	maxOverflowFile  = 64 << 20
	maxOverflowFiles = 50
	// floodRate is the bytes a second at which output is dropped. Taking it costs the
	// host time that no limit of the sandbox counts.
	floodRate = 32 << 20
)

var overflowName = regexp.MustCompile(`^[0-9a-f]{8}\.txt$`)

func chunkID() string {
	var id [4]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	return fmt.Sprintf("%x", id)
}

// overflowLimit is the size of one file. The folder may have twice as much.
func overflowLimit(sb *sandbox.Sandbox) int64 {
	if disk := sb.Limits().Disk; disk > 0 {
		return min(disk/16, maxOverflowFile)
	}
	return maxOverflowFile
}

// unread is output that the model has yet to see. It is safe for concurrent use.
type unread struct {
	mu     sync.Mutex
	spool  spool.Spool
	ending []byte // the last few bytes, which wait in case they are half a character
	closed bool
}

func newUnread(sb *sandbox.Sandbox, budget *spool.Budget) *unread {
	return &unread{spool: spool.Spool{Limit: overflowLimit(sb), Budget: budget}}
}

func (u *unread) Write(b []byte) (int, error) {
	u.mu.Lock()
	data := append(u.ending, b...)
	whole := len(data)
	for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
		if !utf8.FullRune(data[i:]) {
			whole = i
		}
	}
	if !u.closed {
		_, _ = u.spool.Write(data[:whole])
	}
	u.ending = append(data[:0], data[whole:]...)
	flooded := u.spool.Lost() > 0
	u.mu.Unlock()
	if flooded {
		time.Sleep(time.Duration(len(b)) * time.Second / floodRate)
	}
	return len(b), nil
}

func (u *unread) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	u.spool.Close()
}

// chunk is output as a model is shown it.
type chunk struct {
	id, text string
	// size is that of the whole, and file has it, only if the text was cut.
	size int64
	file string
}

// take returns what has come since the last time. If that is too long it is cut in the
// middle and saved in the sandbox. Last says that no more will come.
func (u *unread) take(ctx context.Context, sb *sandbox.Sandbox, tokens int, last bool) (chunk, error) {
	u.mu.Lock()
	all := u.spool
	u.spool = spool.Spool{Limit: all.Limit, Budget: all.Budget}
	if last {
		_, _ = all.Write(u.ending)
		u.ending = nil
	}
	u.mu.Unlock()
	defer all.Close()

	first, end := all.Ends(tokens * bytesPerToken / 2)
	c := chunk{id: chunkID(), text: strings.ToValidUTF8(string(first), "\uFFFD")}
	if end == nil {
		return c, nil
	}
	c.size, c.file = all.Size(), overflowFolder+"/"+c.id+".txt"
	err := makeRoom(ctx, sb, c.size-all.Lost())
	if err == nil {
		err = sb.Write(ctx, c.file, all.Reader(), 0)
	}
	where := "all of it is in " + c.file
	switch {
	case err != nil && (ctx.Err() != nil || sandboxGone(err)):
		return c, err
	case err != nil:
		c.file, where = "", fmt.Sprintf("it could not be saved: %s", public(err))
	case all.Lost() > 0:
		where = fmt.Sprintf("all but %d bytes of the middle is in %s", all.Lost(), c.file)
	}
	c.text = fmt.Sprintf("%s\n[… %d of %d bytes cut: %s …]\n%s",
		strings.ToValidUTF8(string(first), ""), c.size-int64(2*len(end)), c.size, where, strings.ToValidUTF8(string(end), ""))
	return c, nil
}

// makeRoom deletes the oldest files of output, so that one more fits.
func makeRoom(ctx context.Context, sb *sandbox.Sandbox, size int64) error {
	if _, err := sb.Lstat(ctx, scratch+"/.gitignore"); errors.Is(err, fs.ErrNotExist) {
		if err := sb.WriteFile(ctx, scratch+"/.gitignore", []byte("*\n")); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	files, err := sb.List(ctx, overflowFolder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	files = slices.DeleteFunc(files, func(f sandbox.FileInfo) bool { return !f.Mode.IsRegular() || !overflowName.MatchString(f.Name) })
	slices.SortFunc(files, func(a, b sandbox.FileInfo) int { return b.ModTime.Compare(a.ModTime) })
	for i, f := range files {
		if size += f.Size; i < maxOverflowFiles-1 && size <= 2*overflowLimit(sb) {
			continue
		} else if err := sb.Remove(ctx, overflowFolder+"/"+f.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
