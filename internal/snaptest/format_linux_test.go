package snaptest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/diskimage"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/userns"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// The named sandbox in testdata/format1 must open for ever. Only its ids are replaced,
// by those of the user who runs the test.
func TestANamedSandboxOfFormat1(t *testing.T) {
	w, backend, config := newWorld(t), localtest.Backend(t), localtest.Config(t)
	dir := filepath.Join(config.Dir, "sandboxes", "format1")
	ids, _, err := userns.Detect()
	must(t, err)
	var kept map[string]json.RawMessage
	text, err := os.ReadFile("testdata/format1/local.json")
	must(t, errors.Join(err, json.Unmarshal(text, &kept), os.CopyFS(dir, os.DirFS("testdata/format1"))))
	kept["ids"] = fmt.Appendf(nil, `{"uid":%d,"gid":%d,"count":%d}`, ids.UID, ids.GID, ids.Count)
	text, err = json.Marshal(kept)
	must(t, errors.Join(err, os.WriteFile(dir+"/local.json", text, 0o600), layer.MakeOpen(dir+"/data")))
	launcher := userns.Launcher{Program: config.GuestPath, Dir: t.TempDir()}
	for _, part := range []string{"workspace", "system"} {
		must(t, layer.Unpack(t.Context(), launcher, ids, dir+"/data", part, func(out io.Writer) error {
			return fstree.Pack(t.Context(), out, "testdata/format1-data/"+part, fstree.PackOptions{MapOwner: func(_, _ uint32) (uint32, uint32) { return 0, 0 }})
		}))
	}

	infos, err := sandbox.List(t.Context(), backend)
	if err != nil || !slices.ContainsFunc(infos, func(i sandbox.Info) bool { return i.Name == "format1" && i.Created.Year() == 2026 && i.Err == nil }) {
		t.Fatalf("listed %+v, %v", infos, err)
	}
	sb := w.open(sandbox.Config{Name: "format1", From: "source", Existing: true})
	for _, sb := range []*sandbox.Sandbox{sb, w.open(sandbox.Config{From: w.snapshot(sb).ID})} {
		want(t, sb, "cat notes.txt /opt/tool /usr/local/share/tool", "work\nin the root\nin usr")
		wantPolicy(t, sb, "kept.example")
	}
}

// So must the one in testdata/format1-disk, which root made, with a disk image.
func TestADiskOfFormat1(t *testing.T) {
	ids, _, err := userns.Detect()
	must(t, err)
	testkit.Need(t, diskimage.Unavailable() == nil && ids.UID == 1879048192, "root outside a container, with loop devices")
	w, dir := newWorld(t), filepath.Join(localtest.Config(t).Dir, "sandboxes", "format1-disk")
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1-disk")))
	must(t, exec.Command("gzip", "-d", dir+"/disk.ext4.gz").Run())

	sb := w.open(sandbox.Config{Name: "format1-disk", Existing: true})
	for _, sb := range []*sandbox.Sandbox{sb, w.open(sandbox.Config{From: w.snapshot(sb).ID})} {
		want(t, sb, "cat notes.txt /opt/tool /usr/local/share/tool; stat -c %u notes.txt; test ! -e /usr/bin/yes", "work\nin the root\nin usr\n1000")
	}
	if got := sb.Limits().Disk; got != 16<<20 {
		t.Errorf("its disk has %d bytes", got)
	}
}
