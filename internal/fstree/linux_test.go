//go:build linux && !fstree_portable

package fstree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

var exactly = UnpackOptions{Owners: KeepOwners, KeepSetID: true, SetRoot: true}

func packed(t *testing.T, dir string, opts PackOptions) *bytes.Buffer {
	t.Helper()
	var b bytes.Buffer
	must(t, Pack(t.Context(), &b, dir, opts))
	return &b
}

func listed(t *testing.T, dir string) []Entry {
	t.Helper()
	var b bytes.Buffer
	must(t, List(t.Context(), &b, dir, PackOptions{}))
	list, err := entries(NewListingReader(&b, Limits{}))
	must(t, err)
	return list
}

func TestRandomTreesSurvive(t *testing.T) {
	for seed := range uint64(5) {
		from, to := treetest.Dir(t), treetest.Dir(t)
		treetest.Change(t, from, rand.New(rand.NewPCG(seed, 0)), 400)
		b := packed(t, from, PackOptions{})
		r := NewReader(bytes.NewReader(b.Bytes()), Limits{})
		for _, want := range listed(t, from) {
			want.Stamp = Stamp{}
			if got, err := r.Next(); err != nil || got != want {
				t.Fatalf("seed %d: packed %+v (%v), and listed %+v", seed, got, err, want)
			}
		}
		must(t, Unpack(t.Context(), b, to, exactly))
		treetest.Equal(t, to, treetest.Describe(t, from))
	}
}

func TestHolesAreNeitherReadNorWritten(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	f, err := os.Create(from + "/sparse")
	must(t, err)
	_, err = f.WriteAt([]byte("middle"), 1<<39)
	must(t, errors.Join(err, f.Truncate(1<<40), f.Close()))
	must(t, Unpack(t.Context(), packed(t, from, PackOptions{}), to, exactly))
	treetest.Equal(t, to, treetest.Describe(t, from))
	var st unix.Stat_t
	if must(t, unix.Stat(to+"/sparse", &st)); st.Blocks > 64 {
		t.Errorf("it takes %d blocks", st.Blocks)
	}
}

func TestLinksSwappedInMeanwhileLeadNowhere(t *testing.T) {
	target, outside, check := trap(t)
	treetest.Write(t, target, map[string]string{"d/secret": "harmless", "f": "harmless"})
	must(t, errors.Join(os.Remove(target+"/hard"), unix.Mkfifo(target+"/fifo", 0o600), os.Symlink(outside+"/secret", target+"/spare")))
	var stop atomic.Bool
	var swapping sync.WaitGroup
	swapping.Go(func() {
		for !stop.Load() {
			for _, pair := range [][2]string{{"d", "abs"}, {"f", "soft"}, {"f", "fifo"}, {"f", "spare"}} {
				_ = unix.Renameat2(unix.AT_FDCWD, target+"/"+pair[0], unix.AT_FDCWD, target+"/"+pair[1], unix.RENAME_EXCHANGE)
			}
		}
	})
	defer swapping.Wait()
	defer stop.Store(true)
	for i := range 1500 {
		got, err := entries(NewReader(packed(t, target, PackOptions{}), Limits{}))
		if err != nil || slices.ContainsFunc(got, func(e Entry) bool { return e.Target == "secret" }) {
			t.Fatalf("packed %+v, %v", got, err)
		}
		if i%20 == 0 {
			must(t, List(t.Context(), io.Discard, target, PackOptions{}))
		}
	}
	for range 500 {
		_ = Unpack(t.Context(), stream(t, regular("d/secret", "x"), regular("d/new", "x")), target, exactly)
	}
	check()
}

func TestOverlayLayersTravel(t *testing.T) {
	if !treetest.InNamespace(t) {
		return
	}
	dir := treetest.Dir(t)
	treetest.Write(t, dir, map[string]string{"base/gone": "", "base/gone2": "", "base/d/old": "", "base/kept": "k", "base/edit": "1"})
	must(t, errors.Join(os.Mkdir(dir+"/upper", 0o755), os.Mkdir(dir+"/work", 0o755)))
	live := treetest.Mount(t, "overlay", fmt.Sprintf("userxattr,lowerdir=%[1]s/base,upperdir=%[1]s/upper,workdir=%[1]s/work", dir))
	must(t, errors.Join(os.Remove(live+"/gone"), os.Remove(live+"/gone2"), os.RemoveAll(live+"/d")))
	treetest.Write(t, live, map[string]string{"d/new": "n", "edit": "2"})
	want := map[string]string{"kept": "k", "edit": "2", "d": "/", "d/new": "n"}

	layer := PackOptions{Overlay: true}
	must(t, Unpack(t.Context(), packed(t, dir+"/upper", layer), dir+"/copy", UnpackOptions{Whiteouts: OverlayWhiteouts}))
	expect(t, treetest.Mount(t, "overlay", fmt.Sprintf("userxattr,lowerdir=%[1]s/copy:%[1]s/base", dir)), want)
	must(t, Unpack(t.Context(), packed(t, dir+"/base", PackOptions{}), dir+"/flat", UnpackOptions{}))
	must(t, Unpack(t.Context(), packed(t, dir+"/upper", layer), dir+"/flat", UnpackOptions{Whiteouts: ApplyWhiteouts}))
	expect(t, dir+"/flat", want)
}

func TestOwnersOutsideTheNamespace(t *testing.T) {
	if !treetest.InNamespace(t) {
		return
	}
	e := regular("f", "x")
	e.UID = 33
	if err := Unpack(t.Context(), stream(t, e), t.TempDir(), exactly); !errors.Is(err, unix.EINVAL) {
		t.Errorf("KeepOwners: %v", err)
	}
	must(t, Unpack(t.Context(), stream(t, e), t.TempDir(), UnpackOptions{Owners: KeepMappedOwners}))
	must(t, Unpack(t.Context(), stream(t, e), t.TempDir(), UnpackOptions{Owners: KeepOwners, MapOwner: func(_, gid uint32) (uint32, uint32) { return 0, gid }}))
}

func stampOf(t *testing.T, dir string) Stamp { return listed(t, dir)[1].Stamp }

func TestAStampNeverOutlivesItsContent(t *testing.T) {
	dir := t.TempDir()
	write := func(text string) {
		treetest.Write(t, dir, map[string]string{"f": text})
		must(t, os.Chtimes(dir+"/f", time.Time{}, time.Unix(1, 0)))
	}
	write("000")
	testkit.Eventually(t, "the file has a stamp", func() bool { return stampOf(t, dir) != Stamp{} })
	seen := map[Stamp]bool{stampOf(t, dir): true}
	for i := range 40 {
		write(fmt.Sprintf("%03d", i))
		time.Sleep(time.Duration(i%8) * 3 * time.Millisecond)
		if stamp := stampOf(t, dir); seen[stamp] {
			t.Fatalf("write %d kept a stamp", i)
		} else {
			seen[stamp] = stamp != Stamp{}
		}
	}
	const now = 1_000_500_000_000
	for ctime, want := range map[int64]bool{now + 1: false, now: false, now - 4e6: false, now - 11e6: true, 999e9: false, 998e9: true} {
		if settled(ctime, now) != want {
			t.Errorf("settled(%d) is not %v", ctime, want)
		}
	}
}

func TestMappedFilesHaveNoStamp(t *testing.T) {
	dir := t.TempDir()
	treetest.Write(t, dir, map[string]string{"f": strings.Repeat("x", 4096)})
	testkit.Eventually(t, "the file has a stamp", func() bool { return stampOf(t, dir) != Stamp{} })
	f, err := os.OpenFile(dir+"/f", os.O_RDWR, 0)
	must(t, err)
	defer f.Close()
	mapping, err := unix.Mmap(int(f.Fd()), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	if stamp := stampOf(t, dir); stamp != (Stamp{}) {
		t.Errorf("a mapped file has the stamp %v", stamp)
	}
	must(t, unix.Munmap(mapping))
}

func TestPackFilesTakesOnlyWhatIsWanted(t *testing.T) {
	target, _, _ := trap(t)
	treetest.Write(t, target, map[string]string{"d/a": "a", "d/b": "b"})
	must(t, os.Link(target+"/d/a", target+"/e"))
	var wanted, out bytes.Buffer
	w := NewListingWriter(&wanted)
	for _, path := range []string{"abs/secret", "d", "d/a", "e", "missing/x", "soft"} {
		must(t, w.Add(Entry{Path: path, Kind: File}, nil))
	}
	must(t, errors.Join(w.Close(), PackFiles(t.Context(), &out, target, &wanted, PackOptions{})))
	got, err := entries(NewReader(&out, Limits{}))
	if err != nil || len(got) != 2 || got[0].Path != "d/a" || got[1].Path != "e" || got[1].Target != "a" {
		t.Errorf("got %+v, %v", got, err)
	}
}
