// Command snapshot measures snapshots of real local sandboxes beside tar and zstd.
//
// The tree is Go's own source. Each round, Paddock and the peer take turns, and the
// table has the medians. Paddock's times are those of whole calls: a snapshot includes
// freezing the sandbox and syncing the store, and a restore includes starting the
// sandbox. The peers sync nothing, and work on a copy of the tree on the same disk.
//
//   - First snapshot: of a named sandbox, into an empty store, beside `tar -c | zstd`.
//   - After an edit: of the same sandbox, after a line is added to one file.
//   - Restore: a new named sandbox with its own copy, beside `zstd -d | tar -x`.
//   - Fork: open, `true` and close, from an unpacked snapshot, beside an empty sandbox.
//   - Ten times the files: the same, with ten copies whose files all differ. Memory is
//     the peak resident size of this process plus that of the guests.
//
// It needs go, tar and zstd on the PATH, and paddock-guest beside it or in PADDOCK_GUEST.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/snapshot"
)

var (
	rounds = flag.Int("rounds", 5, "how often to measure")
	copies = flag.Int("copies", 10, "how many copies of the tree the large run has; 1 skips it")
	cold   = flag.Bool("cold", false, "drop the sandbox's files from the cache before a first snapshot, which needs /usr/bin/python3")
	ctx    = context.Background()
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](v T, err error) T {
	check(err)
	return v
}

// times are the measurements of one kind of work.
type times []time.Duration

func (t *times) add(work func()) {
	start := time.Now()
	work()
	*t = append(*t, time.Since(start))
}

func (t times) median() time.Duration { return median(t) }

func median[T cmp.Ordered](all []T) T { return slices.Sorted(slices.Values(all))[len(all)/2] }

func row(work string, ours, peer time.Duration, target string) {
	fmt.Printf("| %s | %.1f ms | %.1f ms | %.2f | %s |\n", work, ours.Seconds()*1e3, peer.Seconds()*1e3, float64(ours)/float64(peer), target)
}

type bench struct {
	dir, tree string
	backend   *local.Backend
}

// figures are for one size of tree.
type figures struct {
	first, edit, restore, fork, empty times
	pack, unpack                      times // the peer's
	whole, edited                     int64 // bytes that the store grew by
	entries, memory                   int64
	read                              []int64 // from disks, during each first snapshot
}

func (b *bench) shell(script string) {
	cmd := exec.Command("bash", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Stderr = b.dir, os.Stderr
	check(cmd.Run())
}

func run(sb *sandbox.Sandbox, cmd sandbox.Command) {
	if res := get(sb.Run(ctx, cmd)); res.ExitCode != 0 {
		check(fmt.Errorf("%q: %s", cmd.Args, res.Stderr))
	}
}

// round measures each kind of work once or more, and the peer in between.
func (b *bench) round(f *figures, copies int) {
	tree := fmt.Sprint(copies) // the peer's folder
	if len(f.first) == 0 {
		cmd := exec.Command("tar", "-x", "--one-top-level="+tree)
		cmd.Dir, cmd.Stdin, cmd.Stderr = b.dir, tarball(b.tree, copies), os.Stderr
		check(cmd.Run())
	}
	dir := filepath.Join(b.dir, "store")
	store := get(snapshot.Open(snapshot.Config{Dir: dir}))
	open := func(c sandbox.Config) *sandbox.Sandbox {
		c.Snapshots.Store = store
		return get(sandbox.Open(ctx, b.backend, c))
	}
	remove := func(sb *sandbox.Sandbox) {
		check(errors.Join(sb.Close(), sandbox.Remove(ctx, b.backend, sb.Name(), sandbox.RemoveOptions{Store: store})))
	}
	sb := open(sandbox.Config{Name: "source"})
	run(sb, sandbox.Command{Args: []string{"tar", "-x"}, Stdin: tarball(b.tree, copies)})
	run(sb, sandbox.Shell("sync -f ."))
	b.shell("sync")
	// Some machines drop idle files from their cache, which would slow only the large tree.
	const warm = "find . -type f -exec cat {} + >/dev/null; sleep 0.1"
	b.shell("cd " + tree + "; " + warm)
	f.pack.add(func() { b.shell(fmt.Sprintf("tar -C %s -cf - . | zstd -q > %[1]s.tar.zst", tree)) })
	run(sb, sandbox.Shell(warm))
	resetPeak()

	var info snapshot.Info
	if *cold {
		run(sb, sandbox.Shell("find . -type f -print0 | xargs -0 python3 -c '"+evict+"'"))
	}
	read := diskReads()
	f.first.add(func() { info = get(sb.Snapshot(ctx)) })
	f.read = append(f.read, diskReads()-read)
	f.whole, f.entries = sizeOf(dir), info.Entries
	for range 5 {
		run(sb, sandbox.Shell("echo '// edited' >> 0/fmt/print.go"))
		before := sizeOf(dir)
		f.edit.add(func() { info = get(sb.Snapshot(ctx)) })
		f.edited = max(f.edited, sizeOf(dir)-before)
	}
	f.memory = max(f.memory, peak())
	remove(sb)

	b.shell("sync")
	resetPeak()
	f.restore.add(func() {
		sb = open(sandbox.Config{Name: "restored", From: info.ID, Snapshots: sandbox.SnapshotConfig{Copy: true}})
	})
	f.memory = max(f.memory, peak())
	remove(sb)
	b.shell("sync")
	target := get(os.MkdirTemp(b.dir, "unpacked"))
	b.shell("cat " + tree + ".tar.zst >/dev/null")
	f.unpack.add(func() { b.shell(fmt.Sprintf("zstd -dc %s.tar.zst | tar -x -C %s", tree, filepath.Base(target))) })

	if len(f.fork) == 0 {
		use := func(from string) {
			sb := open(sandbox.Config{From: from})
			run(sb, sandbox.Command{Args: []string{"true"}})
			check(sb.Close())
		}
		use(info.ID)
		for range 31 {
			f.fork.add(func() { use(info.ID) })
			f.empty.add(func() { use("") })
		}
	}
	check(os.RemoveAll(dir))
}

func (b *bench) measure() {
	var one, many figures
	for range *rounds {
		b.round(&one, 1)
		if *copies > 1 {
			b.round(&many, *copies)
		}
	}
	archive := sizeOf(filepath.Join(b.dir, "1.tar.zst"))
	fmt.Println("| Work | Paddock | Peer | Ratio | Target |\n|---|---|---|---|---|")
	row(fmt.Sprintf("First snapshot of %d entries, beside tar and zstd", one.entries), one.first.median(), one.pack.median(), "1.5")
	row("Snapshot after one edit, beside the same", one.edit.median(), one.pack.median(), "0.1")
	fmt.Printf("| Stored by the first | %.1f MB | %.1f MB | %.2f | none |\n", float64(one.whole)/1e6, float64(archive)/1e6, float64(one.whole)/float64(archive))
	fmt.Printf("| Stored after one edit | %.0f kB | %.1f MB | %.4f | 0.01 |\n", float64(one.edited)/1e3, float64(archive)/1e6, float64(one.edited)/float64(archive))
	row("Restore, beside unpacking", one.restore.median(), one.unpack.median(), "1.5")
	row("Fork, beside an empty sandbox", one.fork.median(), one.empty.median(), "2")
	if *copies <= 1 {
		return
	}
	linear := fmt.Sprint(*copies)
	row(fmt.Sprintf("First snapshot of %d entries, beside the small one", many.entries), many.first.median(), one.first.median(), linear)
	fmt.Printf("| Read from disk during that | %.0f MB | %.0f MB | | none |\n", float64(median(many.read))/1e6, float64(median(one.read))/1e6)
	row("Its snapshot after one edit, likewise", many.edit.median(), one.edit.median(), linear)
	row("Its restore, likewise", many.restore.median(), one.restore.median(), linear)
	row("Its fork, beside an empty sandbox", many.fork.median(), many.empty.median(), "2")
	fmt.Printf("| Its peak memory, host and guest | %d MiB | | | 256 MiB |\n", many.memory>>20)
	row("The peer's packing, likewise", many.pack.median(), one.pack.median(), "none")
	row("The peer's unpacking, likewise", many.unpack.median(), one.unpack.median(), "none")
}

func main() {
	flag.Parse()
	guest := cmp.Or(os.Getenv("PADDOCK_GUEST"), filepath.Join(filepath.Dir(get(os.Executable())), "paddock-guest"))
	if _, err := os.Stat(guest); err != nil || *rounds < 1 {
		log.Fatal("this needs at least one round, and paddock-guest beside it or in PADDOCK_GUEST")
	}
	root := strings.TrimSpace(string(get(exec.Command("go", "env", "GOROOT").Output())))
	b := &bench{dir: get(os.MkdirTemp("", "paddock-bench-")), tree: get(filepath.EvalSymlinks(filepath.Join(root, "src")))}
	b.backend = get(local.New(local.Config{Dir: filepath.Join(b.dir, "state"), GuestPath: guest}))
	defer func() {
		closeErr := b.backend.Close()
		_, err := b.backend.Prune(ctx)
		check(errors.Join(closeErr, err, os.RemoveAll(b.dir)))
	}()
	b.measure()
}
