package main

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
)

// tarball returns copies of a tree, in folders 0, 1 and so on. In all but the first
// the bytes are rotated, so that no chunk is shared and all compress alike.
func tarball(tree string, copies int) io.Reader {
	r, w := io.Pipe()
	go func() {
		buffered := bufio.NewWriterSize(w, 1<<20)
		out := tar.NewWriter(buffered)
		for n := range copies {
			check(filepath.Walk(tree, func(path string, info fs.FileInfo, err error) error {
				if err != nil || !info.Mode().IsRegular() {
					return err
				}
				content := get(os.ReadFile(path))
				for i := range content {
					content[i] += byte(n)
				}
				check(out.WriteHeader(&tar.Header{Name: fmt.Sprint(n, path[len(tree):]), Size: int64(len(content)), Mode: 0o644, ModTime: info.ModTime()}))
				_, err = out.Write(content)
				return err
			}))
		}
		check(out.Close())
		w.CloseWithError(buffered.Flush())
	}()
	return r
}

func sizeOf(path string) (size int64) {
	check(filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	}))
	return size
}

// resetPeak makes this process's peak of memory what it holds now.
func resetPeak() {
	debug.FreeOSMemory()
	check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
}

// peak adds the peaks of memory of this process and of its children.
func peak() (bytes int64) {
	self := strconv.Itoa(os.Getpid())
	for _, path := range get(filepath.Glob("/proc/[0-9]*/status")) {
		text, _ := os.ReadFile(path)
		field := func(name string) string {
			_, rest, _ := strings.Cut(string(text), "\n"+name+":")
			return append(strings.Fields(rest), "")[0]
		}
		if field("Pid") == self || field("PPid") == self {
			kB, _ := strconv.ParseInt(field("VmHWM"), 10, 64)
			bytes += kB << 10
		}
	}
	return bytes
}

// evict is Python that drops the files that it is given from the cache.
const evict = `import os, sys
for name in sys.argv[1:]:
    with open(name) as f: os.posix_fadvise(f.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)`

// diskReads counts the bytes that the machine has read from its loop devices, which sandboxes' disks are.
func diskReads() (bytes int64) {
	for _, path := range get(filepath.Glob("/sys/block/loop*/stat")) {
		bytes += 512 * get(strconv.ParseInt(strings.Fields(string(get(os.ReadFile(path))))[2], 10, 64))
	}
	return bytes
}
