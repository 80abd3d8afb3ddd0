package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// idle opens many sandboxes, runs a command in each while all are open, and divides
// the growth in the PSS of this process and its descendants among them.
func (b bench) idle() (err error) {
	for _, count := range []int{10, 500} {
		before, err := proctest.TreePSS(os.Getpid())
		free := availableKiB()
		var all []*sandbox.Sandbox
		for len(all) < count && err == nil {
			var sb *sandbox.Sandbox
			if sb, err = sandbox.Open(ctx, b.backend, sandbox.Config{}); err == nil {
				all = append(all, sb)
			}
		}
		for _, sb := range all {
			err = errors.Join(err, runTrue(sb))
		}
		after, pssErr := proctest.TreePSS(os.Getpid())
		each, whole := float64(after-before)/1024/float64(count), float64(free-availableKiB())/1024/float64(count)
		for _, sb := range all {
			err = errors.Join(err, sb.Close())
		}
		if err = errors.Join(err, pssErr); err != nil {
			return err
		}
		fmt.Printf("| PSS of an idle sandbox, with %d at once | %.3g MiB | | | %s |\n", count, each, verdict("under 8 MiB", each < 8))
		if count > 100 { // with few, this is lost in noise
			fmt.Printf("| the same in the machine's available memory, which counts the kernel's | %.3g MiB | | | |\n", whole)
		}
	}
	return nil
}

func availableKiB() (kib int) {
	text, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := strings.Cut(string(text), "MemAvailable:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib
}

// census counts what a sandbox could leave behind.
func (b bench) census() string {
	fds, _ := os.ReadDir("/proc/self/fd")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	count := func(root, word string) (n int) {
		_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, _ error) error {
			if d != nil && d.IsDir() && strings.Contains(path, word) {
				n++
			}
			return nil
		})
		return n
	}
	return fmt.Sprintf("%d descriptors, %d goroutines, %d children, %d mounts, %d cgroups, %d folders", len(fds), runtime.NumGoroutine(),
		len(proctest.Children(os.Getpid())), strings.Count(string(mounts), "\n"), count("/sys/fs/cgroup", "paddock"), count(b.home, ""))
}

// churn creates, uses and closes sandboxes for a minute, four at a time.
func (b bench) churn() error {
	time.Sleep(time.Second)
	before, end := b.census(), time.Now().Add(time.Minute)
	var count atomic.Int64
	var workers sync.WaitGroup
	errs := make([]error, 4)
	for i := range errs {
		workers.Go(func() {
			for errs[i] == nil && time.Now().Before(end) {
				errs[i] = b.cycle()
				count.Add(1)
			}
		})
	}
	workers.Wait()
	time.Sleep(time.Second)
	if after := b.census(); after != before {
		errs = append(errs, fmt.Errorf("there were %s, and now there are %s", before, after))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Printf("| sandboxes in a minute, with nothing left behind | %d | | | %s |\n", count.Load(), verdict("2,000", count.Load() >= 2000))
	return nil
}
