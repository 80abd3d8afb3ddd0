//go:build linux

package snapshot_test

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func TestDamageIsNamedBeforeAnythingIsReplaced(t *testing.T) {
	t.Parallel()
	s, store := newStore(t)
	source := folderWith(t, map[string]string{"a": "text", "big": treetest.Noise(1, 600_000)})
	save(t, s, source, "box")
	base := folderWith(t, map[string]string{"target/mine": "precious"})
	before := treetest.Describe(t, base+"/target")
	objects, _ := filesIn(t, store)
	for _, key := range slices.DeleteFunc(objects, func(key string) bool { return strings.HasPrefix(key, "heads/") }) {
		whole, err := os.ReadFile(store + "/" + key)
		must(t, err)
		versions := [][]byte{nil, {}, whole[:len(whole)/2], whole[:len(whole)-1]}
		for _, at := range []int{0, 7, len(whole) / 3, len(whole) / 2, len(whole) - 20} {
			versions = append(versions, slices.Clone(whole))
			versions[len(versions)-1][at] ^= 0x10
		}
		for i, version := range versions {
			if must(t, os.Remove(store+"/"+key)); version != nil {
				must(t, os.WriteFile(store+"/"+key, version, 0o600))
			}
			for _, err := range []error{s.Verify(t.Context(), "box"), s.Restore(t.Context(), "box", base+"/target", snapshot.RestoreOptions{Replace: true})} {
				if !errors.Is(err, snapshot.ErrDamaged) || !strings.Contains(err.Error(), key) {
					t.Errorf("%s, damage %d: %v", key, i, err)
				} else if key[0] == 'p' && i == 7 && !strings.Contains(err.Error(), "big") {
					t.Errorf("the file is not named: %v", err)
				}
			}
			must(t, os.WriteFile(store+"/"+key, whole, 0o600))
		}
	}
	treetest.Equal(t, base+"/target", before)
	if beside, _ := os.ReadDir(base); len(beside) != 1 {
		t.Errorf("beside the target: %v", beside)
	}
}

func TestLifeGoesOnAfterDamage(t *testing.T) {
	s, store := newStore(t)
	dir := folderWith(t, map[string]string{"f": "1"})
	good := save(t, s, dir, "box")
	treetest.Write(t, dir, map[string]string{"f": "2"})
	bad := save(t, s, dir, "box")
	must(t, os.Truncate(store+"/snapshots/"+bad.ID, 10))
	if list, err := s.List(t.Context(), ""); !errors.Is(err, snapshot.ErrDamaged) || len(list) != 1 {
		t.Errorf("listed %v, %v", list, err)
	}
	if freed, err := s.Collect(t.Context()); freed != 0 || !errors.Is(err, snapshot.ErrDamaged) || !strings.Contains(err.Error(), bad.ID) {
		t.Errorf("collected %d bytes, %v", freed, err)
	}
	must(t, s.Delete(t.Context(), bad.ID))
	expectList(t, s, "box", good)

	must(t, os.RemoveAll(store+"/packs"))
	treetest.Equal(t, restore(t, s, save(t, s, dir, "box").ID), treetest.Describe(t, dir))
}

// version gives files that depend only on a number, and that other numbers share.
func version(n int) map[string]string {
	return map[string]string{"n": strconv.Itoa(n), "a": treetest.Noise(uint64(n%3), 1_100_000), "d/b": treetest.Noise(uint64(n/2%3), 300_000)}
}

// checkVersion restores a name, and returns its number.
func checkVersion(t *testing.T, s *snapshot.Store, name string) int {
	t.Helper()
	dir := restore(t, s, name)
	text, _ := os.ReadFile(dir + "/n")
	n, _ := strconv.Atoi(string(text))
	for path, want := range version(n) {
		if got, err := os.ReadFile(dir + "/" + path); string(got) != want {
			t.Fatalf("%s of version %d differs, %v", path, n, err)
		}
	}
	return n
}

// churn saves, prunes and collects, and prints each version that it has saved.
func churn(t *testing.T, store, name, dir string) {
	s := open(t, snapshot.Config{Dir: store})
	for n := checkVersion(t, s, name) + 1; ; n++ {
		treetest.Write(t, dir, version(n))
		save(t, s, dir, name)
		fmt.Println(n)
		_, err := s.Prune(t.Context(), snapshot.Retention{KeepLast: 1})
		must(t, err)
		_, err = s.Collect(t.Context())
		must(t, err)
	}
}

func TestKilledAtAnyMoment(t *testing.T) {
	if store := os.Getenv("CHURN_STORE"); store != "" {
		churn(t, store, os.Getenv("CHURN_NAME"), os.Getenv("CHURN_DIR"))
	}
	t.Parallel()
	s, store := newStore(t)
	names, scratch := []string{"a", "b", "c"}, t.TempDir()
	for _, name := range names {
		save(t, s, folderWith(t, version(0)), name)
	}
	for round := range uint64(12) {
		saved := make([]int, len(names))
		var children sync.WaitGroup
		for i, name := range names {
			child := exec.Command(os.Args[0], "-test.run=^TestKilledAtAnyMoment$")
			child.Env = append(os.Environ(), "TMPDIR="+scratch, "CHURN_STORE="+store, "CHURN_NAME="+name, "CHURN_DIR="+scratch+"/"+name)
			out, err := child.StdoutPipe()
			must(t, errors.Join(err, child.Start()))
			children.Go(func() {
				delay := time.Duration(rand.New(rand.NewPCG(round, uint64(i))).Int64N(int64(200 * time.Millisecond)))
				kill := sync.OnceFunc(func() { time.AfterFunc(delay, func() { _ = child.Process.Kill() }) })
				for lines := bufio.NewScanner(out); lines.Scan(); kill() {
					var err error
					if saved[i], err = strconv.Atoi(lines.Text()); err != nil {
						t.Errorf("%s: %s", name, lines.Text())
					}
				}
				_ = child.Wait()
			})
		}
		children.Wait()
		for i, name := range names {
			if n := checkVersion(t, s, name); n != saved[i] && n != saved[i]+1 {
				t.Fatalf("round %d: %s saved version %d, and has %d", round, name, saved[i], n)
			}
		}
	}
	_, err := s.Prune(t.Context(), snapshot.Retention{KeepLast: 1})
	must(t, err)
	_, err = s.Collect(t.Context())
	must(t, err)
	files, _ := filesIn(t, store)
	if left := slices.DeleteFunc(files, func(key string) bool { return strings.HasPrefix(key, "packs/") }); len(left) != 2*len(names) {
		t.Errorf("beside the packs, there are %q", left)
	}
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	if !treetest.InNamespace(t) {
		return
	}
	disk := treetest.Mount(t, "tmpfs", "size=8m")
	s, dir := open(t, snapshot.Config{Dir: disk + "/store"}), folderWith(t, version(0))
	save(t, s, dir, "box")
	_, size := filesIn(t, disk+"/store")
	fill := func(free int64) {
		if err := os.WriteFile(disk+"/filler", make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk is not full: %v", err)
		}
		info, err := os.Stat(disk + "/filler")
		must(t, errors.Join(err, os.Truncate(disk+"/filler", info.Size()-free)))
	}

	// With a page more each time, the disk fills up at every stage of the save.
	treetest.Write(t, dir, map[string]string{"extra": treetest.Noise(99, 20_000)})
	for free := int64(0); ; free += 4096 {
		fill(free)
		_, err := s.Save(t.Context(), dir, snapshot.SaveOptions{Name: "box"})
		if err == nil && free > 20_000 {
			break
		} else if _, now := filesIn(t, disk+"/store"); !errors.Is(err, syscall.ENOSPC) || now != size {
			t.Fatalf("with %d bytes free: %v; the store went from %d to %d bytes", free, err, size, now)
		}
		checkVersion(t, s, "box")
	}

	treetest.Write(t, disk, map[string]string{"target/mine": ""})
	before := treetest.Describe(t, disk+"/target")
	if err := s.Restore(t.Context(), "box", disk+"/target", snapshot.RestoreOptions{Replace: true}); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("restoring: %v", err)
	}
	treetest.Equal(t, disk+"/target", before)

	fill(0)
	_, err := s.Forget(t.Context(), "box")
	must(t, err)
	if freed, err := s.Collect(t.Context()); err != nil || freed < 1_000_000 {
		t.Errorf("on a full disk, collected %d bytes, %v", freed, err)
	}
}
