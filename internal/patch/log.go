package patch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The log has two files for each patch: N.json describes it, and N.undo is there
// until it is undone. The workload can change them, so they are hostile input.
const (
	logFormat = 1

	maxEntries  = 100
	maxLogBytes = 64 << 20 // but the latest patch is always kept

	maxEntryBytes   = 4 << 20
	maxJournalBytes = 32 << 20
	maxRecordBytes  = MaxTotalBytes/3*4 + maxJournalBytes
	maxID           = 1 << 30
)

var errDamaged = errors.New("the patch log is damaged")

// A Log is a folder outside the workspace. Its Create makes the folder if need be.
type Log interface {
	FS
	// List returns the size of each file.
	List(ctx context.Context) (map[string]int64, error)
}

// An Entry describes a patch in the log.
type Entry struct {
	// ID counts from 1.
	ID      int
	Time    time.Time
	Changes []Change
	Undone  bool
}

// A storedEntry has its paths quoted as git does, since JSON holds only UTF-8.
type storedEntry struct {
	Format  int       `json:"format"`
	Time    time.Time `json:"time"`
	Changes []Change  `json:"changes"`
}

func entryName(id int) string  { return strconv.Itoa(id) + ".json" }
func recordName(id int) string { return strconv.Itoa(id) + ".undo" }

func mapPaths(changes []Change, f func(string) string) []Change {
	changes = slices.Clone(changes)
	for i, c := range changes {
		changes[i].Path, changes[i].From = f(c.Path), f(c.From)
	}
	return changes
}

// Apply applies a patch in either format, and logs it. If it fails, or the context
// ends first, the files are as they were, unless the error is [ErrRollback].
func (w Workspace) Apply(ctx context.Context, patch string) (*Entry, error) {
	t, changes, err := w.plan(ctx, patch)
	if err != nil {
		return nil, err
	}
	ids, sizes, err := w.index(ctx)
	if err != nil {
		return nil, err
	}
	e := &Entry{ID: 1, Time: time.Now().UTC().Truncate(time.Second), Changes: changes}
	if len(ids) > 0 {
		e.ID = ids[len(ids)-1] + 1
	}
	entry, _ := json.Marshal(storedEntry{logFormat, e.Time, mapPaths(changes, gitQuote)})
	record := t.record()
	if len(entry) > maxEntryBytes || e.ID > maxID {
		return nil, fmt.Errorf("%w: the log has no room for its list of files", ErrLimit)
	}
	err = t.commit(ctx, journal{ID: e.ID}, func(ctx context.Context) error {
		if err := w.Log.Create(ctx, recordName(e.ID), File{Mode: 0o600, Data: record}); err != nil {
			return err
		}
		return w.Log.Create(ctx, entryName(e.ID), File{Mode: 0o600, Data: entry})
	})
	if err != nil {
		return nil, err
	}
	// What cannot be dropped now is dropped after the next patch.
	m, dropped := w.mender(ctx), 0
	size := int64(len(entry) + len(record))
	for i, id := range slices.Backward(ids) {
		if size += min(sizes[entryName(id)], maxLogBytes) + min(sizes[recordName(id)], maxLogBytes); size > maxLogBytes || len(ids)-i >= maxEntries {
			m.removeFromLog(recordName(id), entryName(id))
			if dropped++; dropped == maxEntries { // only a forged log has more
				break
			}
		}
	}
	return e, nil
}

// index returns the ids in the log in order, and the sizes of its files.
func (w Workspace) index(ctx context.Context) (ids []int, sizes map[string]int64, err error) {
	sizes, err = w.Log.List(ctx)
	for name := range sizes {
		if id, _ := strconv.Atoi(strings.TrimSuffix(name, ".json")); id > 0 && id <= maxID && name == entryName(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, sizes, unlessMissing(err)
}

// Entries returns the log, oldest first.
func (w Workspace) Entries(ctx context.Context) ([]Entry, error) {
	if err := w.Recover(ctx); err != nil {
		return nil, err
	}
	ids, sizes, err := w.index(ctx)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	total := int64(0)
	for _, id := range ids[max(0, len(ids)-maxEntries):] {
		if total += min(sizes[entryName(id)], maxEntryBytes); total > maxLogBytes {
			return nil, errDamaged
		}
		e, err := w.entry(ctx, id, sizes)
		if err != nil {
			return nil, err
		}
		entries = append(entries, *e)
	}
	return entries, nil
}

func (w Workspace) entry(ctx context.Context, id int, sizes map[string]int64) (*Entry, error) {
	var stored storedEntry
	if err := w.readLog(ctx, entryName(id), min(sizes[entryName(id)], maxEntryBytes), &stored, &stored.Format); err != nil {
		return nil, err
	}
	if len(stored.Changes) > maxSections || slices.ContainsFunc(stored.Changes, func(c Change) bool { return !slices.Contains([]Op{Add, Update, Delete, Move}, c.Op) }) {
		return nil, fmt.Errorf("%w at %s", errDamaged, entryName(id))
	}
	_, undoable := sizes[recordName(id)]
	return &Entry{id, stored.Time, mapPaths(stored.Changes, unquotePath), !undoable}, nil
}

// readLog decodes a file of the log into v, whose field format is.
func (w Workspace) readLog(ctx context.Context, name string, limit int64, v any, format *int) error {
	data, err := w.Log.Read(ctx, name, limit)
	if err != nil {
		return fmt.Errorf("read the patch log: %w", err)
	}
	// Empty items take far more memory than bytes, so they are counted first. No real file has this many.
	items := 0
	for _, c := range data {
		if c == ',' {
			items++
		}
	}
	if items > 5*maxPaths || json.Unmarshal(data, v) != nil || *format <= 0 {
		return fmt.Errorf("%w at %s", errDamaged, name)
	}
	if *format != logFormat {
		return fmt.Errorf("%s in the patch log has format %d, and this version reads format %d", name, *format, logFormat)
	}
	return nil
}
