package snaptest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestEveryKindRestoresExactly(t *testing.T) {
	w := newWorld(t)
	sb := w.open(sandbox.Config{Name: "kinds"})
	sh(t, sb, padding+`mkdir -p empty ro/sub gone/sub re/old; echo x > ro/sub/f; chmod 555 ro/sub ro; : > nothing; echo one > a; ln a b; ln a c; ln a d
ln -s /usr/bin/python3 abs; ln -s ../nowhere rel; mkfifo fifo; echo s > suid; chmod 6755 suid; echo l > locked; chmod 0 locked
echo start > sparse; truncate -s 4G sparse; echo end >> sparse; echo n > $'caf\xe9\n'; echo 日 > 日本語; chown 33:44 nothing 2>/dev/null || true
touch -d '1999-12-31 23:59:59.123456789' a empty; touch -h -d 2001-01-01 abs; chmod 750 .`)
	const links = "; stat -c %h b; [ b -ef c ] && [ $(stat -c %b sparse) -lt 200 ]; head -c 6 sparse; tail -c 4 sparse"
	before, id := sh(t, sb, describe+links), w.snapshot(sb).ID
	must(t, sb.Close())
	w.lose("kinds")
	for _, c := range []sandbox.Config{{Name: "kinds", Existing: true}, {From: id}, {From: id, Snapshots: sandbox.SnapshotConfig{Copy: true}}} {
		want(t, w.open(c), describe+links, before)
	}

	// The snapshot of a fork is that of both its layers, over any number of generations.
	for _, name := range []string{"", "kinds-fork"} {
		fork := w.open(sandbox.Config{From: id, Name: name})
		sh(t, fork, "rm -r a gone re pad/7; mkdir re; echo new > re/new; echo edit >> pad/8; mv suid moved; rm abs; mkdir abs; rmdir empty; echo f > empty")
		after, child := sh(t, fork, describe), w.snapshot(fork)
		grandchild := w.open(sandbox.Config{From: child.ID})
		want(t, grandchild, describe, after)
		want(t, w.open(sandbox.Config{From: w.snapshot(grandchild).ID}), "[ b -ef d ]; "+describe, after)
	}
	want(t, w.open(sandbox.Config{From: id}), describe+links, before)
}

func TestToolsWorkAfterARestore(t *testing.T) {
	need(t, "python3", "npm", "git")
	w := newWorld(t)
	sb := w.open(sandbox.Config{})
	sh(t, sb, `python3 -m venv --without-pip venv; echo 'word = "venv"' > $(echo venv/lib/python3*/site-packages)/demo.py
mkdir package; echo '{"name": "demo", "version": "1.0.0", "bin": "cli.js"}' > package/package.json
printf '#!/usr/bin/env node\nconsole.log("npm")' > package/cli.js; tar czf demo.tgz package; npm install --no-audit ./demo.tgz
git init -q .; git add package; git -c user.name=a -c user.email=a@example.com commit -qm git; git gc -q`)
	id := w.snapshot(sb).ID
	for _, own := range []bool{false, true} {
		want(t, w.open(sandbox.Config{From: id, Snapshots: sandbox.SnapshotConfig{Copy: own}}),
			"venv/bin/python -c 'import demo; print(demo.word)'; node_modules/.bin/demo; git fsck 2>/dev/null; git status --short -uno; git log --format=%s", "venv\nnpm\ngit")
	}
}

func TestInstalledPackagesAreAPartOfTheirOwn(t *testing.T) {
	need(t, "pip", "yes", "tac")
	w := newWorld(t)
	sb := w.open(sandbox.Config{})
	sh(t, sb, `mkdir -p /tmp/w/demo-1.dist-info /tmp/w/demo; cd /tmp/w; echo 'print("installed")' > demo/__init__.py; touch demo/extra.py
printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > demo-1.dist-info/WHEEL
touch demo-1.dist-info/RECORD; python3 -m zipfile -c ../demo-1-py3-none-any.whl *; pip install --no-compile ../demo-1-py3-none-any.whl
rm /usr/bin/yes; mkdir -p /opt/tool/old; echo 1 > /opt/tool/version; echo work > /workspace/file`)
	first := w.snapshot(sb)
	const look = "python3 -Bc 'import demo'; ls /usr/local/lib/python3*/*-packages/demo /opt/tool/ /tmp | grep -v -e : -e '^$'; ls /usr/bin/{yes,tac} 2>/dev/null || true"
	fork := w.open(sandbox.Config{From: first.ID, Name: "packages"})
	want(t, fork, look, "installed\nold\nversion\n__init__.py\nextra.py\n/usr/bin/tac")
	sh(t, fork, "rm -r /usr/bin/tac /opt/tool /usr/local/lib/python3*/*-packages/demo/extra.py; mkdir /opt/tool; touch /opt/tool/new")
	must(t, fork.Close())

	// What it lies on is here, so the sandbox does not need that snapshot any more.
	must(t, w.store.Delete(t.Context(), first.ID))
	second := w.snapshot(w.open(sandbox.Config{Name: "packages"}))
	want(t, w.openOn(elsewhere(t), sandbox.Config{From: second.ID}), look, "installed\nnew\n__init__.py")

	other := w.open(sandbox.Config{From: second.ID, Image: imagetest.Busybox(t)})
	want(t, other, "cat file; [ ! -e /opt/tool ]", "work")
	if r := other.Restored(); !r.OtherBase || fork.Restored().OtherBase || second.Entries != 2 {
		t.Errorf("on another base: %+v; the workspace has %d entries", r, second.Entries)
	}
	sh(t, other, "echo kept > /marker")
	want(t, w.open(sandbox.Config{From: w.snapshot(other).ID}), "cat /marker; ls /bin/busybox", "kept\n/bin/busybox")
}

func TestTheSandboxIsFrozenMeanwhile(t *testing.T) {
	need(t, "python3")
	w := newWorld(t)
	sb := w.open(sandbox.Config{})
	// The first file is always at most one ahead of the last, and much lies between them.
	sh(t, sb, "head -c 8M /dev/urandom > m")
	_, err := sb.Start(t.Context(), sandbox.Command{Args: []string{"python3", "-c", `
import itertools, os
files = [os.open(name, os.O_WRONLY | os.O_CREAT) for name in "amz"]
for n in itertools.count():
    for f in files: os.pwrite(f, b"%20d" % n, 0)`}})
	must(t, err)
	sh(t, sb, "until [ -s z ]; do sleep 0.01; done")
	for range 3 {
		sh(t, w.open(sandbox.Config{From: w.snapshot(sb).ID}), "d=$(( $(cat a) - $(cat z) )); echo $d; [ $d = 0 ] || [ $d = 1 ]")
		sh(t, sb, "n=$(cat z); while [ $n = $(cat z) ]; do :; done")
	}
	must(t, sb.Pause(t.Context()))
	if w.snapshot(sb); !sb.Paused() {
		t.Error("a snapshot resumed a paused sandbox")
	}
}

// A write through a mapping can leave a file's times as they were.
func TestWritesThroughMappingsAreSeen(t *testing.T) {
	need(t, "python3")
	w := newWorld(t)
	seed := w.open(sandbox.Config{})
	sh(t, seed, padding)
	for _, c := range []sandbox.Config{{}, {Name: "mapped"}, {From: w.snapshot(seed).ID}} {
		sb := w.open(c)
		sh(t, sb, "printf 0 > once; printf 0 > held; mkfifo /tmp/go /tmp/done")
		_, err := sb.Start(t.Context(), sandbox.Command{Args: []string{"python3", "-c", `
import mmap
def opened(name):
    with open(name, "r+b") as f: return mmap.mmap(f.fileno(), 1)
held = opened("held")
while True:
    digit = open("/tmp/go", "rb").read(1)[0]
    with opened("once") as once:
        if once[0] != digit and held[0] != digit: once[0] = held[0] = digit
    open("/tmp/done", "w").close()`}})
		must(t, err)
		for _, digit := range []string{"1", "2", "3"} {
			sh(t, sb, "printf "+digit+" > /tmp/go; cat /tmp/done; sleep 0.03")
			want(t, w.open(sandbox.Config{From: w.snapshot(sb).ID}), "cat once held", digit+digit)
		}
	}
}

func TestSnapshotsAreIncremental(t *testing.T) {
	w := newWorld(t)
	var wanted atomic.Int64
	backend := relayed(localtest.Backend(t), &wanted, nil)
	step := func(sb *sandbox.Sandbox, edit string) string {
		t.Helper()
		sh(t, sb, edit+"; sleep 0.03")
		wanted.Store(0)
		info := w.snapshot(sb)
		if wanted.Load() != 1 {
			t.Errorf("%s: %d files were read", edit, wanted.Load())
		}
		return info.ID
	}
	for _, name := range []string{"", "incremental"} {
		sb := w.openOn(backend, sandbox.Config{Name: name})
		sh(t, sb, padding+"sleep 0.03")
		w.snapshot(sb)
		id := step(sb, "echo edit > pad/1")
		if name != "" {
			must(t, sb.Close())
			step(w.openOn(backend, sandbox.Config{Name: name}), "echo reopened > pad/2")
		}
		fork := w.openOn(backend, sandbox.Config{From: id})
		step(fork, "echo fork > pad/3")
		want(t, w.open(sandbox.Config{From: step(fork, "echo again > pad/4")}), "cat pad/{1,3,4,5}", "edit\nfork\nagain\n5")
	}
}

func TestAHostileListingIsRefused(t *testing.T) {
	w := newWorld(t)
	var forged strings.Builder
	list := fstree.NewListingWriter(&forged)
	for _, e := range []fstree.Entry{{Path: ".", Kind: fstree.Dir}, {Path: "l", Kind: fstree.Symlink, Target: "/"}, {Path: "l/etc", Kind: fstree.File}} {
		must(t, list.Add(e, nil))
	}
	must(t, list.Close())
	for _, listing := range []string{forged.String(), strings.Replace(forged.String(), "etc", "../", 1), "nonsense"} {
		sb := w.openOn(relayed(localtest.Backend(t), new(atomic.Int64), []byte(listing)), sandbox.Config{})
		if _, err := sb.Snapshot(t.Context()); !errors.Is(err, fstree.ErrInvalid) || len(w.history("")) > 0 {
			t.Errorf("got %v", err)
		}
		want(t, sb, "echo running", "running")
	}
}

func TestUnpackedSnapshotsDoNotPileUp(t *testing.T) {
	w := newWorld(t)
	c := localtest.Config(t)
	c.Dir = testkit.SharedDir("elsewhere")
	backend, sb := elsewhere(t), w.open(sandbox.Config{})
	sh(t, sb, padding)
	named := w.openOn(backend, sandbox.Config{From: w.snapshot(sb).ID, Name: "pinned"})
	must(t, named.Close())
	running := w.openOn(backend, sandbox.Config{From: w.snapshot(sb).ID})
	layers := func() []string {
		found, _ := filepath.Glob(filepath.Join(c.Dir, "layers", "1-snapshot-*", "tree"))
		return found
	}
	// Stand-ins for the layers of thirty other forks, all used later than these.
	for i := range 30 {
		dir := filepath.Join(c.Dir, "layers", "1-snapshot-"+strings.Repeat("x", i+1))
		must(t, errors.Join(os.MkdirAll(dir+"/tree", fs.ModePerm), os.WriteFile(dir+".lock", nil, 0o600), os.Chtimes(dir, time.Time{}, time.Now().Add(time.Hour))))
	}
	sh(t, sb, "touch more")
	w.openOn(backend, sandbox.Config{From: w.snapshot(sb).ID})
	testkit.Eventually(t, "layers are pruned", func() bool { return len(layers()) <= 20 })
	for _, info := range w.history("") {
		_ = w.store.Delete(t.Context(), info.ID) // so that no layer can be made again
	}
	want(t, running, "cat pad/50", "50")
	want(t, w.openOn(backend, sandbox.Config{Name: "pinned"}), "cat pad/50", "50")
}
