//go:build unix

package patch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A watched folder reports its lookups, and adds up how much may be read.
type watched struct {
	*folder
	lookup  func()
	allowed int64
}

func (w *watched) Lstat(ctx context.Context, name string) (Info, error) {
	w.lookup()
	return w.folder.Lstat(ctx, name)
}

func (w *watched) Read(ctx context.Context, name string, limit int64) ([]byte, error) {
	w.allowed += limit
	return w.folder.Read(ctx, name, limit)
}

func TestForgedJournalIsBounded(t *testing.T) {
	deep := strings.Repeat("d/", 100)
	swaps := func(n, size int, name func(i int) string) (j journal) {
		for i := range n {
			j.Swaps = append(j.Swaps, swap{Path: []byte(name(i)), Spare: []byte(name(i)), Existed: i%2 == 1, SHA256: digest(nil), Size: size})
		}
		return j
	}
	for name, c := range map[string]struct {
		journal
		lookups int
	}{
		"one deep folder":  {swaps(40, 0, func(int) string { return deep + "f" }), 100 + 40*callsPerSwap},
		"too many folders": {swaps(40, 0, func(i int) string { return fmt.Sprint(i, strings.Repeat("/d", 500)) }), 0},
		"too many files":   {swaps(maxMendCalls/callsPerSwap, 0, func(int) string { return "f" }), 0},
		"too many repeats": {journal{Made: slices.Repeat([][]byte{[]byte("d")}, maxMendCalls/2)}, 0},
		"too long names":   {swaps(2000, 0, func(int) string { return strings.Repeat("n", 4000) }), 0},
		"too much content": {swaps(5, MaxFileBytes, func(int) string { return deep + "f" }), 0},
	} {
		c.Format = logFormat
		data, _ := json.Marshal(c.journal)
		for _, file := range []string{pendingJournal, doneJournal} {
			f, lookups := newFolder(t, files{deep + "f": "a\n"}), 0
			f.log.put(t, files{file: string(data)})
			w := &watched{folder: f, lookup: func() { lookups++ }}
			must(t, Workspace{FS: w, Log: f.log}.Recover(t.Context()))
			if lookups > c.lookups || (lookups == 0) != (c.lookups == 0) || w.allowed > int64(lookups) {
				t.Errorf("%s in %s: %d lookups, and leave to read %d bytes", name, file, lookups, w.allowed)
			}
			sameFiles(t, f.log.list(t, true), files{}, name)
		}
	}
}

func TestLargestPatchCanBeTakenBack(t *testing.T) {
	var j journal
	for i := range 2 * maxSections { // every section is a move, to a new folder
		name := fmt.Sprint(i/2, "/file", i)
		j.Swaps = append(j.Swaps, swap{Path: []byte(name), Spare: []byte(name + sparePrefix)})
		if i%2 == 0 {
			j.Made = append(j.Made, []byte(folderOf(name)))
		}
	}
	if !j.withinLimits() {
		t.Error("its journal would be refused")
	}
}

// A forged record would make an undo write a journal that is beyond the limits.
func TestForgedRecordIsBounded(t *testing.T) {
	f := newFolder(t, files{"f": "b\n"})
	f.log.put(t, format1)
	f.log.put(t, files{"1.undo": `{"folders":[` + strings.Repeat(`"ZA==",`, maxMendCalls/2) + `"ZA=="],` + format1["1.undo"][1:]})
	if err := f.undo(t.Context(), 1); !errors.Is(err, ErrLimit) {
		t.Errorf("got %v", err)
	}
	sameFiles(t, f.list(t, true), files{"f": "b\n"}, "the refusal")
}

// The context ends at each lookup in turn of the recovery from a late crash.
func TestRecoveryStopsAndGoesOn(t *testing.T) {
	for stop := 1; ; stop++ {
		f := newFolder(t, busyBefore)
		dead := false
		f.setHook(func(bool) error {
			if dead = dead || f.list(t, false)["new/deep/m"] != ""; dead {
				return errors.New("the host is gone")
			}
			return nil
		})
		if _, err := f.apply(t.Context(), busyPatch); !errors.Is(err, ErrRollback) {
			t.Fatalf("got %v", err)
		}
		f.setHook(nil)
		ctx, cancel := context.WithCancel(t.Context())
		lookups := 0
		err := Workspace{Log: f.log, FS: &watched{folder: f, lookup: func() {
			if lookups++; lookups == stop {
				cancel()
			}
		}}}.Recover(ctx)
		cancel()
		if settled(t, f) {
			t.Fatal("the patch counts as applied")
		}
		if lookups < stop && stop > 10 && err == nil {
			return
		}
		if lookups != stop || !errors.Is(err, context.Canceled) {
			t.Fatalf("cancelled at lookup %d, it made %d and returned %v", stop, lookups, err)
		}
	}
}

// The busy patch, cut short near its end, with a journal of format 1, which must always be read.
func TestStoredJournal(t *testing.T) {
	const spare = ".paddock-patch-NP5DJDD72K-"
	f := newFolder(t, files{spare + "2.old": "x\n", spare + "3.old": "600:a\n", spare + "4.old": "g\n", spare + "5.old": "m\n"})
	f.put(t, busyAfter)
	f.log.put(t, files{"pending.json": `{"format":1,"id":1,"swaps":[` +
		`{"path":"ZA==","spare":"LnBhZGRvY2stcGF0Y2gtTlA1REpERDcySy0w","sha256":"i5Eahxa5REL5yj3/IFhASFNuTC9HuLW7kJbL1Dw0MtU=","size":5},` +
		`{"path":"ZC9lL3g=","spare":"LnBhZGRvY2stcGF0Y2gtTlA1REpERDcySy0y","existed":true},` +
		`{"path":"Zg==","spare":"LnBhZGRvY2stcGF0Y2gtTlA1REpERDcySy0z","existed":true,"sha256":"AmOCmYm2/ZVPcrqvL8ZLwuLwHWktTecphuqAj26ZgT8=","size":2},` +
		`{"path":"Z29uZQ==","spare":"LnBhZGRvY2stcGF0Y2gtTlA1REpERDcySy00","existed":true},` +
		`{"path":"bW92ZWQ=","spare":"LnBhZGRvY2stcGF0Y2gtTlA1REpERDcySy01","existed":true},` +
		`{"path":"bmV3L2RlZXAvbQ==","spare":"LnBhZGRvY2stcGF0Y2gtTlA1REpERDcySy04","sha256":"AaYONd+I2LSVRss/j0uk9AaHD5uOHzlMnUirc1SNdI0=","size":2}` +
		`],"made":["bmV3","bmV3L2RlZXA="],"removed":["ZA==","ZC9l"]}`})
	must(t, f.workspace().Recover(t.Context()))
	sameFiles(t, f.list(t, true), busyBefore, "the recovery")
	sameFiles(t, f.log.list(t, true), files{}, "its log")
}
