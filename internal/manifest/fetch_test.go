package manifest_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/manifest"
)

func TestLocalSources(t *testing.T) {
	dir := folder(t, map[string]string{
		"secret": "hunter2", "project/data/a.csv": "1,2", "project/data/run": "#!", "project/data/sub/\xff": "raw",
		"project/data/out": "-> ../../secret", "project/data/state/key": "hunter2", "link": "-> project",
		"project/m.yaml": `entries:
  data: {type: local_dir, src: data, permissions: "0700"}
  data/sub/extra: {type: file, content: extra}
  deep/down/one.csv: {type: local_file, src: ./data/a.csv, permissions: rw-------}
  empty: {type: local_dir}
  bytes: {type: file, content_base64: /wA=}`,
	})
	data := filepath.Join(dir, "project", "data")
	check(t, os.Chmod(filepath.Join(data, "run"), 0o755|fs.ModeSetuid))
	check(t, os.Chmod(filepath.Join(data, "sub"), 0o750))
	check(t, os.Link(filepath.Join(data, "a.csv"), filepath.Join(data, "b.csv")))
	t.Chdir(dir)
	m := must(manifest.Load("link/m.yaml"))
	t.Chdir(t.TempDir())
	options := withPaths
	options.Hidden = []string{filepath.Join(dir, "link/data/state"), filepath.Join(dir, "missing")}
	for _, m := range []*manifest.Manifest{m, parse(t, "", "%s", m.Canonical())} {
		wantTree(t, m, options, "bytes 644 \xff\x00", "data/ 700", "data/a.csv 644 1,2", "data/b.csv 644 1,2", "data/out -> ../../secret", "data/run 755 #!",
			"data/sub/ 750", "data/sub/extra 644 extra", "data/sub/\xff 644 raw", "deep/down/one.csv 600 1,2", "empty/ 755")
	}
	if got := must(os.ReadFile(filepath.Join(unpack(t, m, options), "deep/down/one.csv"))); string(got) != "1,2" {
		t.Errorf("unpacked %q", got)
	}
}

func TestLocalFailures(t *testing.T) {
	dir := folder(t, map[string]string{"d/file": "x", "d/out": "-> /etc", "link": "-> d"})
	for entries, want := range map[string]string{
		"e: {type: local_file, src: missing}":                                 `entry "e" (local_file): lstat ` + filepath.Join(dir, "missing"),
		"e: {type: local_file, src: d}":                                       "use local_dir",
		"e: {type: local_dir, src: d/file}":                                   "use local_file",
		"e: {type: local_dir, src: link}":                                     "links are not followed",
		"e: {type: local_file, src: link/file}":                               "links are not followed",
		"e: {type: local_file, src: /dev/null}":                               "neither a regular file nor a folder",
		"e: {type: local_dir, src: d}, e/out/cron: {type: dir}":               `entry "e/out/cron" (dir): "e/out/cron" conflicts with the symbolic link "e/out" of the entry "e"`,
		"e: {type: local_dir, src: d}, e/out: {type: dir}":                    `conflicts with the symbolic link "e/out"`,
		".: {type: local_dir, src: d}, file: {type: file, content: y}":        `"file" conflicts with the file "file" of the entry "."`,
		".: {type: local_dir, src: .}, d: {type: file, content: y}":           `"d" conflicts with the folder "d"`,
		"e: {type: local_dir, src: d}, e/file/x: {type: dir}, z: {type: dir}": `conflicts with the file "e/file"`,
	} {
		err := fetchError(t, parse(t, dir, "entries: {%s}", entries), withPaths)
		if _, ok := errors.AsType[*manifest.EntryError](err); !ok {
			t.Errorf("%s: %v", entries, err)
		}
		wantError(t, err, want)
	}
}

func TestNothingOfTheHostWithoutPermission(t *testing.T) {
	dir := folder(t, map[string]string{"file": "x"})
	for _, entry := range []string{
		"type: local_file, src: file", "type: local_file, src: missing", "type: local_dir, src: .",
		"type: git_repo, repo: ./repo", "type: git_repo, repo: 'file:///repo'", "type: git_repo, repo: 'git@127.0.0.1:repo'",
		"type: git_repo, repo: 'git://127.0.0.1/repo'",
		"type: git_repo, repo: a/b, token: '${env:HOME}'", "type: git_repo, repo: a/b, token: '${secret:S}'",
		"type: gcs_mount, bucket: b, service_account_file: file",
		"type: azure_blob_mount, account: a, container: c, identity_client_id: id",
	} {
		dialer := new(recorder)
		err := fetchError(t, parse(t, dir, "%s", whole(entry)), manifest.Options{Access: manifest.Access{Dial: dialer.dial}})
		if !errors.Is(err, fs.ErrPermission) || len(dialer.addresses()) > 0 {
			t.Errorf("%s: %v, after dialing %q", entry, err, dialer.addresses())
		}
	}
}

func TestEphemeralEntriesAreFetchedAgain(t *testing.T) {
	dir := folder(t, map[string]string{"big/a": "old"})
	m := parse(t, dir, `entries:
  kept: {type: local_file, src: gone}
  in/big: {type: local_dir, src: big, ephemeral: true}
  in/big/sub: {type: dir}
  in/key: {type: file, content: k, ephemeral: true}`)
	if got := strings.Join(m.Ephemeral(), " "); got != "in/big in/key" {
		t.Errorf("ephemeral: %s", got)
	}
	check(t, os.Chmod(filepath.Join(dir, "big"), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, "big/a"), []byte("new"), 0))
	options := withPaths
	options.Restored = parse(t, "", "%s", m.Canonical())
	wantTree(t, m, options, "in/big/ 755", "in/big/a 644 new", "in/big/sub/ 755", "in/key 644 k")
	wantTree(t, parse(t, "", "%s", m.Canonical()), options, "in/big/ 755", "in/big/a 644 new", "in/big/sub/ 755")
}

func TestLimits(t *testing.T) {
	m := parse(t, folder(t, map[string]string{"a": "12345", "b": "12345"}), "entries: {e: {type: local_dir, src: .}, f: {type: file, content: x}}")
	for limits, fits := range map[manifest.Limits]bool{{Files: 4, Bytes: 11}: true, {Files: 3}: false, {Files: 1}: false, {Bytes: 10}: false, {Bytes: 4}: false} {
		options := withPaths
		options.Limits = limits
		if err := fetchError(t, m, options); fits && err != nil || !fits && !errors.Is(err, manifest.ErrLimit) {
			t.Errorf("%+v: %v", limits, err)
		}
	}
	wantError(t, fetchError(t, m, manifest.Options{Limits: manifest.Limits{Bytes: -1}}), "negative")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Fetch(ctx, withPaths); !errors.Is(err, context.Canceled) {
		t.Errorf("canceled: %v", err)
	}
}

func TestProgress(t *testing.T) {
	m := parse(t, folder(t, map[string]string{"a": "123", "b": "45"}), "entries: {d: {type: local_dir, src: .}, f: {type: local_file, src: a}, i: {type: dir}}")
	first, last := map[string]manifest.Progress{}, map[string]manifest.Progress{}
	options := withPaths
	options.Progress = func(p manifest.Progress) {
		if _, seen := first[p.Entry]; !seen {
			first[p.Entry] = p
		}
		last[p.Entry] = p
	}
	check(t, fetchError(t, m, options))
	if len(last) != 2 || first["d"] != (manifest.Progress{Entry: "d"}) || last["d"] != (manifest.Progress{Entry: "d", Files: 2, Bytes: 5, Done: true}) || last["f"].Bytes != 3 {
		t.Errorf("from %+v to %+v", first, last)
	}
}

func TestSetupKey(t *testing.T) {
	const base = "entries: {a: {type: local_file, src: a}}\nenvironment: {X: '${env:X}'}\nsetup: {commands: [one, two]}"
	key := func(text, content, x string) string {
		dir := folder(t, map[string]string{"a": content})
		check(t, os.Chtimes(filepath.Join(dir, "a"), time.Time{}, time.Unix(int64(len(dir)+len(text)), 0)))
		return setupKey(t, parse(t, dir, "%s", text), manifest.Options{Access: manifest.Access{Paths: true, Env: lookup(map[string]string{"X": x})}})
	}
	want := key(base, "1", "x")
	for _, same := range []string{base + " # elsewhere, at another time", strings.Replace(base, "local_file, src: a", "file, content: 1, description: d", 1)} {
		if key(same, "1", "x") != want {
			t.Errorf("another key for %s", same)
		}
	}
	keys := map[string]bool{want: true, key(base, "2", "x"): true, key(base, "1", "y"): true}
	changes := [][2]string{{"{a:", "{b:"}, {"src: a", "src: a, permissions: '0755'"}, {"src: a", "src: a, ephemeral: true"}, {"one, two", "one two"}, {"two]", "two], policy: allow-all"}}
	for _, change := range changes {
		keys[key(strings.Replace(base, change[0], change[1], 1), "1", "x")] = true
	}
	if len(keys) != 3+len(changes) {
		t.Errorf("only %d keys differ", len(keys))
	}
}

func TestLargeAndSparseFiles(t *testing.T) {
	content := strings.Repeat("data", 100_000) + strings.Repeat("\x00", 300_000) + "end" + strings.Repeat("\x00", 70_000)
	m := parse(t, folder(t, map[string]string{"a": content, "b": "after"}), "entries: {.: {type: local_dir, src: .}}")
	dir := unpack(t, m, withPaths)
	if string(must(os.ReadFile(filepath.Join(dir, "a")))) != content || string(must(os.ReadFile(filepath.Join(dir, "b")))) != "after" {
		t.Error("the content differs")
	}
}

func TestOverride(t *testing.T) {
	old := parse(t, "", `entries: {same: {type: file, content: s}, changed: {type: file, content: old}, left: {type: dir}, e: {type: dir, ephemeral: true}, e/a: {type: dir}}
environment: {A: old, B: old}
setup: [one]`)
	m, setups, err := old.Override(parse(t, "", `entries: {same: {type: file, content: s, description: d}, changed: {type: file, content: new}, new: {type: dir}}
environment: {A: new}
setup: [{commands: [one]}, {commands: [two]}]`))
	check(t, err)
	if env := must(m.Environment(manifest.Access{})); env["A"] != "new" || env["B"] != "old" || len(setups) != 1 || setups[0].Commands[0] != "two" || len(m.Setup()) != 2 {
		t.Errorf("%s, with the new setups %v", m.Canonical(), setups)
	}
	wantTree(t, m, manifest.Options{Restored: old}, "changed 644 new", "e/ 755", "e/a/ 755", "new/ 755")
}
