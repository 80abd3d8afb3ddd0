package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
)

func init() {
	groups = append(groups, group{"Files", map[string]func(suite, *testing.T){
		"ReadAndWrite": suite.readAndWrite, "FailedWriteLosesNothing": suite.failedWriteLosesNothing,
		"ListAndStat": suite.listAndStat, "MoveAndRemove": suite.moveAndRemove, "OddFiles": suite.oddFiles,
		"LinksResolveInside": suite.linksResolveInside, "Trees": suite.trees, "Watch": suite.watch, "Home": suite.home,
	}})
}

func (s suite) home(t *testing.T) {
	if s.lacks(t, Home, func() error {
		_, err := sandbox.Open(t.Context(), s.Backend, sandbox.Config{Image: s.Image, Home: "/home/guest"})
		return err
	}) {
		return
	}
	sb := s.open(t, sandbox.Config{Home: "/home/guest"})
	must(t, sb.WriteFile(t.Context(), "a", []byte("1")))
	res, err := sb.Run(t.Context(), sandbox.Shell("cd /home/guest && pwd -P && cat a /workspace/a && printf 2 >>a && cat /workspace/a && mv a b && ls /workspace"))
	must(t, err)
	equal(t, "the home", string(res.Stdout)+string(res.Stderr), "/home/guest\n1112b\n")
	for _, home := range []string{"/proc", "/home/..", "/home/a/b"} {
		if sb, err := sandbox.Open(t.Context(), s.Backend, sandbox.Config{Home: home}); err == nil {
			t.Errorf("%s was taken for a home: %v", home, sb.Close())
		}
	}
}

func (s suite) readAndWrite(t *testing.T) {
	sb, ctx := s.borrow(t), t.Context()
	for _, name := range []string{"plain", "new/folder/a b", "/tmp/\xff'$(x)\n", "-rf"} {
		for _, content := range []string{"\x00\xff\r\n" + name, ""} {
			must(t, sb.WriteFile(ctx, name, []byte(content)))
			res, err := sb.Run(ctx, sandbox.Command{Args: []string{"cat", "--", name}})
			must(t, err)
			got, err := sb.ReadFile(ctx, name)
			must(t, err)
			equal(t, name, string(res.Stdout)+"|"+string(got), content+"|"+content)
		}
	}
	must(t, sb.Write(ctx, "tool", strings.NewReader("old"), 0o750))
	must(t, sb.WriteFile(ctx, "tool", []byte("new")))
	equal(t, "modes", sh(t, sb, "stat -c %a tool plain"), "750\n644")

	const size = 20 << 20
	must(t, sb.Write(ctx, "large", noise(4, size), 0))
	r, err := sb.Open(ctx, "large")
	must(t, err)
	defer r.Close()
	equal(t, "a large file", digest(r), digest(noise(4, size)))
	_, err = sb.ReadFile(ctx, "large")
	hitLimit(t, err, sandbox.LimitOutput)
	_, err = sb.ReadFile(ctx, "missing")
	failsWith(t, "a missing file", err, fs.ErrNotExist)
}

func (s suite) failedWriteLosesNothing(t *testing.T) {
	sb, broken := s.borrow(t), errors.New("broken")
	sh(t, sb, "echo old > kept")
	for _, name := range []string{"kept", "new"} {
		failsWith(t, name, sb.Write(t.Context(), name, io.MultiReader(noise(5, 1<<20), iotest.ErrReader(broken)), 0), broken)
	}
	stuck, w := io.Pipe()
	defer func() { _ = w.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	failsWith(t, "content that never comes", sb.Write(ctx, "kept", stuck, 0), context.DeadlineExceeded)
	equal(t, "the workspace", sh(t, sb, `until [ "$(ls -A)" = kept ]; do sleep 0.01; done; cat kept`), "old")
}

func (s suite) listAndStat(t *testing.T) {
	sb, ctx := s.borrow(t), t.Context()
	sh(t, sb, "mkdir many && (cd many && seq 1000 | xargs touch); printf abc > b; chmod 640 b; touch -d @1000000000.5 b; ln -s b c; mkfifo -m 600 .a")
	infos, err := sb.List(ctx, ".")
	must(t, err)
	var got []string
	for _, info := range infos {
		got = append(got, fmt.Sprint(info.Name, " ", info.Mode, info.Target))
	}
	want := "b -rw-r-----, c Lrwxrwxrwxb, many drwxr-xr-x"
	if !s.GVisor {
		want = ".a prw-------, " + want
	}
	equal(t, "the list", strings.Join(got, ", "), want)
	infos, err = sb.List(ctx, "many")
	must(t, err)
	equal(t, "members of a large folder", len(infos), 1000)

	info, err := sb.Stat(ctx, "c")
	must(t, err)
	equal(t, "a link's file", info, sandbox.FileInfo{Name: "c", Size: 3, Mode: 0o640, ModTime: time.Unix(1e9, 5e8), UID: info.UID, GID: info.GID})
	info, err = sb.Lstat(ctx, "c")
	must(t, err)
	equal(t, "the link", info.Target, "b")
	_, err = sb.List(ctx, "missing")
	failsWith(t, "a missing folder", err, fs.ErrNotExist)
}

func (s suite) moveAndRemove(t *testing.T) {
	sb, ctx := s.borrow(t), t.Context()
	must(t, errors.Join(sb.MakeDir(ctx, "a/b"), sb.MakeDir(ctx, "a/b")))
	sh(t, sb, "echo one > a/b/f; chmod 700 a/b/f; ln -s f a/b/link; echo two > g")
	out := s.outside()
	// These cross from one mount to another.
	must(t, errors.Join(sb.Move(ctx, "a", out+"/new/a"), sb.Move(ctx, out+"/new/a/b/link", "/tmp/link"), sb.Move(ctx, "g", out+"/g")))
	must(t, sb.Move(ctx, out+"/g", out+"/new/h"))
	equal(t, "after moving", sh(t, sb, "ls -A; cd "+out+"; cat new/a/b/f new/h; stat -c %a new/a/b/f; readlink /tmp/link; ls -A new"), "one\ntwo\n700\nf\na\nh")
	failsWith(t, "moving a missing file", sb.Move(ctx, "g", "h"), fs.ErrNotExist)

	failsSaying(t, "removing a full folder", sb.Remove(ctx, out+"/new"), "not empty")
	failsWith(t, "removing a missing file", sb.Remove(ctx, "g"), fs.ErrNotExist)
	sh(t, sb, "ln -s "+out+"/new link")
	must(t, errors.Join(sb.RemoveAll(ctx, "link"), sb.Remove(ctx, out+"/new/h"), sb.RemoveAll(ctx, out+"/new/a"), sb.RemoveAll(ctx, "missing")))
	equal(t, "after removing", sh(t, sb, "ls -A; ls -A "+out+"/new"), "")
}

// None of these may hold a call for ever, or fill the caller's memory.
func (s suite) oddFiles(t *testing.T) {
	sb, ctx := s.borrow(t), t.Context()
	sh(t, sb, "mkfifo fifo; ln -s /dev/zero endless; ln -s loop loop; mkdir folder")
	for _, name := range []string{"fifo", "endless", "loop", "folder"} {
		_, err := sb.ReadFile(ctx, name)
		failsSaying(t, "reading", err, name)
		if name != "fifo" || !s.GVisor {
			failsSaying(t, "writing", sb.WriteFile(ctx, name, []byte("x")), name)
		}
	}
	_, err := sb.List(ctx, "fifo")
	failsSaying(t, "listing", err, "fifo")
	for path, want := range map[string]string{"": "empty", "a\x00": "NUL", strings.Repeat("a/", 3000): "limit"} {
		failsSaying(t, "a bad path", sb.WriteFile(ctx, path, nil), want)
	}
}

func (s suite) linksResolveInside(t *testing.T) {
	sb, ctx, host := s.borrow(t), t.Context(), t.TempDir()
	secret := filepath.Join(host, "secret")
	must(t, os.WriteFile(secret, []byte("the host's"), 0o666))
	_, err := sb.Run(ctx, sandbox.Command{Args: []string{"sh", "-c", `ln -s "$0" folder; ln -s "$0/secret" file; ln -s "../../../..$0/secret" up`, filepath.ToSlash(host)}})
	must(t, err)
	ways := []string{"file", "up", "folder/secret", "../../../.." + filepath.ToSlash(secret)}
	for _, path := range append(ways, "/proc/self/root"+secret, "/proc/1/root"+secret) {
		if data, err := sb.ReadFile(ctx, path); err == nil {
			t.Errorf("%s reads %q", path, data)
		}
	}
	must(t, sb.WriteFile(ctx, "file", []byte("the sandbox's")))
	for _, path := range ways {
		data, err := sb.ReadFile(ctx, path)
		must(t, err)
		equal(t, path, string(data), "the sandbox's")
	}
	must(t, sb.RemoveAll(ctx, "folder/secret"))
	data, err := os.ReadFile(secret)
	must(t, err)
	equal(t, "the host's file", string(data), "the host's")
}

func (s suite) trees(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("this test needs modes and links on the host")
	}
	sb, ctx, host := s.borrow(t), t.Context(), t.TempDir()
	at := func(name string) string { return filepath.Join(host, name) }
	must(t, errors.Join(
		os.MkdirAll(at("in/empty"), 0o755), os.WriteFile(at("in/tool"), []byte("#!/bin/sh\necho ran"), 0o700),
		os.WriteFile(at("secret"), []byte("the host's"), 0o644), os.Symlink(at("secret"), at("in/link")),
		os.Chtimes(at("in/tool"), time.Time{}, time.Unix(1e9, 0)),
	))
	must(t, sb.Upload(ctx, at("in"), "deep/tree"))
	must(t, sb.Upload(ctx, at("in/tool"), "bin/single"))
	equal(t, "the upload", sh(t, sb, "cd deep/tree; ./tool; stat -c '%a %Y' tool; ls; cat link 2>/dev/null; ../../bin/single"), "ran\n700 1000000000\nempty\nlink\ntool\nran")
	failsWith(t, "uploading a missing file", sb.Upload(ctx, at("missing"), "x"), fs.ErrNotExist)

	sh(t, sb, "chmod 4755 deep/tree/tool")
	must(t, sb.Download(ctx, "deep/tree", at("out")))
	info, err := os.Stat(at("out/tool"))
	must(t, err)
	equal(t, "the mode of a download, without setuid", info.Mode(), 0o755)
	failsWith(t, "downloading a missing file", sb.Download(ctx, "missing", at("none")), fs.ErrNotExist)

	// The link that the first download made must not lead a later one astray.
	sh(t, sb, "cd deep/tree; rm link; echo overwritten > link")
	failsSaying(t, "downloading onto a link", sb.Download(ctx, "deep/tree/link", at("out/link")), "symbolic link")
	must(t, sb.Download(ctx, "deep/tree", at("out")))
	for name, want := range map[string]string{"secret": "the host's", "out/link": "overwritten\n"} {
		data, err := os.ReadFile(at(name))
		must(t, err)
		equal(t, name, string(data), want)
	}
}

func (s suite) watch(t *testing.T) {
	sb, ctx := s.borrow(t), t.Context()
	if s.lacks(t, Watch, func() error {
		_, err := sb.Watch(ctx, ".", sandbox.WatchOptions{})
		return err
	}) {
		return
	}
	sh(t, sb, "mkdir -p w/old")
	deep, err := sb.Watch(ctx, "w", sandbox.WatchOptions{Recursive: true})
	must(t, err)
	flat, err := sb.Watch(ctx, "w", sandbox.WatchOptions{})
	must(t, err)
	defer func() { _ = flat.Close() }()
	// await returns the paths of the events before the one that it waits for.
	await := func(w *sandbox.Watcher, op sandbox.EventOp, path string) (before string) {
		t.Helper()
		defer time.AfterFunc(time.Minute, func() { _ = w.Close() }).Stop()
		for {
			event, err := w.Next()
			if err != nil {
				t.Fatalf("waited in vain for %s %s: %v", op, path, err)
			}
			if event == (sandbox.Event{Path: "/workspace/w/" + path, Op: op}) {
				return before
			}
			before += event.Path + " "
		}
	}
	for _, step := range []struct {
		script string
		op     sandbox.EventOp
		path   string
	}{
		{"touch old/a", sandbox.EventCreate, "old/a"},
		{"mkdir -p new/deeper; touch new/deeper/b", sandbox.EventCreate, "new/deeper/b"},
		{"echo x >> new/deeper/b", sandbox.EventWrite, "new/deeper/b"},
		{"chmod 600 old/a", sandbox.EventChmod, "old/a"},
		{"mv new moved", sandbox.EventRename, "new"},
		{"", sandbox.EventCreate, "moved/deeper/b"},
		{"rm moved/deeper/b", sandbox.EventRemove, "moved/deeper/b"},
		{"touch moved/c", sandbox.EventCreate, "moved/c"},
	} {
		sh(t, sb, "cd w; "+step.script)
		await(deep, step.op, step.path)
	}
	must(t, sb.WriteFile(ctx, "w/last", []byte("x")))
	if before := await(flat, sandbox.EventWrite, "last"); strings.Contains(before, "old/") || strings.Contains(before, "/.") {
		t.Errorf("a flat watch reported %s", before)
	}
	must(t, deep.Close())
	for err = nil; err == nil; {
		_, err = deep.Next()
	}
	_, err = sb.Watch(ctx, "missing", sandbox.WatchOptions{})
	failsWith(t, "watching a missing folder", err, fs.ErrNotExist)
}
