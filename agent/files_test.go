package agent_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func (u toolUser) write(files map[string]string) {
	u.Helper()
	for name, content := range files {
		if err := u.sb.WriteFile(u.Context(), name, []byte(content)); err != nil {
			u.Fatal(err)
		}
	}
}

func TestReadFile(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	u.write(map[string]string{
		"abc": "a\n\nc", "empty": "", "windows": "\ufeffa\r\né\r\n", "utf16": "\xff\xfea\x00\r\x00\n\x00\xe9\x00", "latin": "caf\xe9\n",
		"long": "a\n" + strings.Repeat("é", 200_000) + "\nz\n", "wide": strings.Repeat(strings.Repeat("x", 1023)+"\n", 200), "a.png": "\x89PNG\r\n\x1a\n\x00",
	})
	u.sh("seq 3000 > many; mkfifo fifo; truncate -s 1T hole; cp many huge; truncate -s 1T huge")
	u.valueIs(u.gives("read_file", toolArgs{"path": "abc"}, "     1\ta\n     2\t\n     3\tc\n"), `{"text":"a\n\nc"}`)
	u.gives("read_file", toolArgs{"path": "/workspace/abc", "offset": 3, "limit": 1}, "     3\tc\n")
	u.valueIs(u.gives("read_file", toolArgs{"path": "many", "offset": 9, "limit": 2}, "     9\t9\n    10\t10\n[more lines follow: go on with offset 11]\n"), `{"text":"9\n10\n","next_offset":11}`)
	u.gives("read_file", toolArgs{"path": "many", "offset": 3000, "limit": 1}, "  3000\t3000\n")
	u.ok("read_file", toolArgs{"path": "huge"}, "  2000\t2000\n[more")
	u.ok("read_file", toolArgs{"path": "wide"}, "offset 101]")
	u.gives("read_file", toolArgs{"path": "empty"}, "(the file is empty)")
	u.gives("read_file", toolArgs{"path": "windows"}, "     1\ta\n     2\té\n")
	u.gives("read_file", toolArgs{"path": "utf16"}, "     1\ta\n     2\té\n")
	u.ok("read_file", toolArgs{"path": "latin"}, "caf\uFFFD\n", "not UTF-8")
	u.gives("read_file", toolArgs{"path": "long", "offset": 2}, "     2\t"+strings.Repeat("é", 1000)+" [… line cut]\n[more lines follow: go on with offset 3]\n")
	u.gives("read_file", toolArgs{"path": "long", "offset": 3}, "     3\tz\n")

	u.fails("read_file", toolArgs{"path": "many", "offset": 3001}, "last line of many is 3000")
	u.fails("read_file", toolArgs{"path": "abc", "offset": 4}, "last line of abc is 3")
	u.fails("read_file", toolArgs{"path": "abc", "offset": -1}, "negative")
	u.fails("read_file", toolArgs{"path": "huge", "offset": 4000}, "first 256 MiB", "line 3001")
	for path, want := range map[string]string{
		"a.png": "view_image", "hole": "1099511627776 bytes", "fifo": "not a regular file", "/dev/zero": "not a regular file",
		".": "is a directory", "missing": "no such file", "": "empty", "a\x00": "NUL",
	} {
		u.fails("read_file", toolArgs{"path": path}, want)
	}
}

func TestListDir(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	u.gives("list_dir", toolArgs{}, "(the folder is empty)")
	u.write(map[string]string{"src/a.go": "abc", "src/deep/b.go": "", "src.txt": "", ".git/HEAD": "", "two\nlines": ""})
	u.sh("ln -s . loop; mkfifo fifo")
	u.gives("list_dir", toolArgs{}, ".git/\nfifo (not a regular file)\nloop -> .\nsrc.txt (0 bytes)\nsrc/\nsrc/a.go (3 bytes)\nsrc/deep/\n\"two\\nlines\" (0 bytes)\n")
	u.valueIs(u.gives("list_dir", toolArgs{"path": "loop/src/", "depth": 1}, "a.go (3 bytes)\ndeep/\n"), `{"entries":[{"path":"a.go","type":"file","size":3},{"path":"deep","type":"dir"}]}`)
	u.gives("list_dir", toolArgs{"path": ".git"}, "HEAD (0 bytes)\n")
	u.gives("list_dir", toolArgs{"depth": 99, "offset": 7, "limit": 2}, "src/a.go (3 bytes)\nsrc/deep/\n[more entries follow, the deepest last: go on with offset 9]\n")
	u.gives("list_dir", toolArgs{"depth": 99, "offset": 9}, "src/deep/b.go (0 bytes)\n")
	u.fails("list_dir", toolArgs{"offset": 99}, "last entry is 8")
	u.fails("list_dir", toolArgs{"path": "fifo"}, "not a directory")
	u.fails("list_dir", toolArgs{"path": "missing"}, "no such file")
	u.sh("mkdir -p /tmp/many/{1000..1999}")
	u.ok("list_dir", toolArgs{"path": "/tmp/many", "limit": 2000}, "1998/\n1999/ (not opened: there are too many folders)\n")
}

func searchable(u toolUser) {
	u.write(map[string]string{
		"a.go": "one\nid 12: x\r\n", "src/b.ts": "ID 345\n", "src/c.tsx": "id 6\n", "-": "dash\n", "latin": "caf\xe9 au lait\n", "quote": "$(touch made) -v\n",
		".git/x": "id 0\n", "node_modules/m/x": "id 0\n", "long": "long" + strings.Repeat("x", 100_000) + "\nlonger\n", "many": strings.Repeat("many\n", 100_000),
	})
}

func searches(u toolUser, note string) {
	u.valueIs(u.gives("grep_files", toolArgs{"pattern": `id \d+`}, "a.go:2:id 12: x\nsrc/c.tsx:1:id 6\n"+note),
		`{"matches":[{"path":"a.go","line":2,"text":"id 12: x"},{"path":"src/c.tsx","line":1,"text":"id 6"}]}`)
	for want, args := range map[string]toolArgs{
		"src/b.ts:1:ID 345\nsrc/c.tsx:1:id 6\n": {"pattern": "(?:id)", "include": "**/*.{ts,tsx}", "ignore_case": true},
		"/workspace/src/b.ts:1:ID 345\n":        {"pattern": `(?i)id \d{3}`, "path": "/workspace/src/"},
		"node_modules/m/x:1:id 0\n":             {"pattern": "id", "path": "node_modules"},
		"-:1:dash\n":                            {"pattern": ".", "path": "-"},
		"latin:1:caf\uFFFD au lait\n":           {"pattern": "lait"},
		"quote:1:$(touch made) -v\n":            {"pattern": `-v|\$\(touch made\)`},
		"No matches.\n":                         {"pattern": "id", "include": "$(touch made)"},
		"long:1:long" + strings.Repeat("x", 396) + " [… line cut]\nlong:2:longer\n": {"pattern": "^long"},
	} {
		u.gives("grep_files", args, want+note)
	}
	u.gives("grep_files", toolArgs{"pattern": "many", "limit": 2}, "many:1:many\nmany:2:many\n"+note+"[there are more matches: narrow the search, or raise limit]\n")
	u.fails("grep_files", toolArgs{"pattern": "(a"}, "grep")
	u.fails("read_file", toolArgs{"path": "made"}, "no such file")
}

func TestGrepFiles(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	searchable(u)
	u.write(map[string]string{"binary": "id 1\x00", "x:1:y\nz": "odd\n", "accents": "ÉTÉ\n"})
	u.sh("mkfifo fifo; ln -s . loop; truncate -s 1T hole")
	searches(u, "")
	u.gives("grep_files", toolArgs{"pattern": "odd"}, `"x:1:y\nz":1:odd`+"\n")
	u.gives("grep_files", toolArgs{"pattern": "^été$", "ignore_case": true}, "accents:1:ÉTÉ\n")
	u.fails("grep_files", toolArgs{"pattern": "a", "path": "fifo"}, "neither")
	u.fails("grep_files", toolArgs{"pattern": "a", "path": "missing"}, "no such file")
	u.fails("grep_files", toolArgs{"pattern": "a\nb"}, "one line")
	u.fails("grep_files", toolArgs{"pattern": "a", "include": "src/*.go"}, "give the folder as path")
	u.fails("grep_files", toolArgs{"pattern": "a", "include": strings.Repeat("{a,b}", 40)}, "64 alternatives")
}

func TestToolsWithOnlyBusyBox(t *testing.T) {
	t.Parallel()
	busybox, err := exec.LookPath("busybox")
	testkit.Need(t, err == nil, "busybox")
	u := newToolUser(t, sandbox.Config{Env: map[string]string{"PATH": "/tmp/bin"}})
	u.fails("grep_files", toolArgs{"pattern": "a"}, "lacks a program", "grep")
	u.fails("run_code", toolArgs{"code": "1"}, "python needs python3")
	if err := u.sb.Upload(t.Context(), busybox, "/tmp/bin/busybox"); err != nil {
		t.Fatal(err)
	}
	u.exec(toolArgs{"cmd": "/tmp/bin/busybox --install -s /tmp/bin"})
	searchable(u)
	u.exec(toolArgs{"cmd": "mkfifo fifo; ln -s . loop", "shell": "ash"})
	searches(u, "[this sandbox's grep takes only POSIX extended expressions]\n")
	u.fails("run_code", toolArgs{"code": "1", "language": "javascript"}, "javascript needs node")
}

func TestApplyPatchInEachSpelling(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	const hunk = "@@\n-old\n+new"
	const patch = "*** Begin Patch\n*** Update File: f\n" + hunk + "\n*** End Patch"
	update := toolArgs{"type": "update_file", "path": "f", "diff": hunk}
	for _, args := range []toolArgs{
		{"patch": patch}, {"input": patch}, {"diff": patch}, {"command": patch}, {"command": []string{"apply_patch", patch}},
		{"patch": "apply_patch <<'EOF'\n" + patch + "\nEOF\n"}, {"patch": "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n"},
		update, {"operation": update, "patch": nil}, {"operations": []any{update}},
	} {
		u.write(map[string]string{"f": "old\n"})
		u.valueIs(u.ok("apply_patch", args, "M f\n"), `{"files":[{"op":"update","path":"f","added":1,"removed":1}]}`)
		u.gives("read_file", toolArgs{"path": "f"}, "     1\tnew\n")
	}
	create := toolArgs{"type": "create_file", "path": "made", "diff": "+x\n"}
	u.fails("apply_patch", toolArgs{"operations": []any{create, update}}, "f", "old")
	u.ok("apply_patch", toolArgs{"operations": []any{create, toolArgs{"type": "update_file", "path": "f", "moveTo": "g", "diff": "-new\n+newer"}}}, "A made\nR f -> g\n")
	u.ok("apply_patch", toolArgs{"type": "delete_file", "path": "made"}, "D made\n")

	u.fails("apply_patch", toolArgs{}, `"patch"`)
	u.fails("apply_patch", toolArgs{"patch": patch, "input": patch}, "once")
	u.fails("apply_patch", toolArgs{"type": "chmod", "path": "g"}, "create_file")
	u.fails("apply_patch", toolArgs{"type": "delete_file", "path": "x\n*** Delete File: g"}, "one line")
	u.fails("apply_patch", toolArgs{"type": "create_file", "path": "../x", "diff": "+x"}, "workspace")
	u.fails("apply_patch", toolArgs{"patch": "hello"}, "Begin Patch")
	u.gives("list_dir", toolArgs{}, "g (6 bytes)\n")
}

func TestViewImage(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	var wide bytes.Buffer
	_ = png.Encode(&wide, image.NewGray(image.Rect(0, 0, 3136, 100)))
	u.write(map[string]string{"wide.jpg": wide.String(), "half.png": wide.String()[:wide.Len()/2], "a.svg": "<svg/>"})
	u.sh("mkfifo fifo; cp wide.jpg huge; truncate -s 1T huge")
	out := u.gives("view_image", toolArgs{"path": "wide.jpg"}, "wide.jpg: 3136×100 pixels, shown at 1568×50")
	if c, err := png.DecodeConfig(bytes.NewReader(out.Images[0].Data)); fmt.Sprint(out.Images[0].MIMEType, c.Width, c.Height, err) != "image/png1568 50 <nil>" {
		t.Errorf("got %s of %d by %d: %v", out.Images[0].MIMEType, c.Width, c.Height, err)
	}
	for path, want := range map[string]string{"half.png": "cannot be decoded", "a.svg": "as PNG", "fifo": "not a regular file", "huge": "20 MiB", "missing": "no such file"} {
		u.fails("view_image", toolArgs{"path": path}, want)
	}
}
