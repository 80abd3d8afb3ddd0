package manifest_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/manifest"
)

// sdk.json has every field and default of the models in OpenAI's Agents SDK for
// Python. format1.json is its stored form, which must always load.
func TestSDKManifest(t *testing.T) {
	m, err := manifest.Load("testdata/sdk.json")
	check(t, err)
	stored := bytes.TrimSpace(must(os.ReadFile("testdata/format1.json")))
	if got := m.Canonical(); !bytes.Equal(got, stored) || bytes.Contains(got, []byte("hunter2")) {
		t.Errorf("the canonical form is\n%s", got)
	}
	if got, want := m.Ephemeral(), []string{"azure", "private/key", "r2", "s3", "weights"}; !slices.Equal(got, want) {
		t.Errorf("ephemeral: %q", got)
	}
	if got := must(m.Environment(manifest.Access{})); !maps.Equal(got, map[string]string{"A": "1", "B": "2", "C": "hunter2"}) {
		t.Errorf("environment: %q", got)
	}
	if got := m.Entries()[3]; got != (manifest.Entry{Path: "notes.txt", Type: "file", Description: "A note"}) {
		t.Errorf("entry: %+v", got)
	}

	again := parse(t, "", "%s", stored)
	if paths, variables := again.Withheld(); fmt.Sprint(paths, variables) != "[private/key r2] [C]" {
		t.Errorf("withheld: %q, %q", paths, variables)
	}
	if got := must(again.Environment(manifest.Access{})); len(got) != 2 {
		t.Errorf("stored environment: %q", got)
	}
}

func TestSpellingsAgree(t *testing.T) {
	dir := folder(t, nil)
	for _, group := range [][]string{
		{
			`{"entries": {"d": {"type": "dir", "children": {"a": {"type": "file", "content": "x\n"}}}}, "environment": {"value": {"N": "1.10"}}}`,
			"\ufeff# saved on Windows\r\nentries:\r\n  ./d/: {type: dir}\r\n  d//a:\r\n    type: file # inline\r\n    content: |\r\n      x\r\nenvironment: {N: 1.10}\r\n",
			"entries: {d: {type: dir, children: null}, d/a: {type: file, content_base64: eAo=}}\nenvironment: {N: {value: '1.10'}}\nsetup: []",
		},
		{
			`entries: {a: {type: dir, permissions: 0750}}`, `entries: {a: {type: dir, permissions: 750}}`, `entries: {a: {type: dir, permissions: 0o750}}`,
			`entries: {a: {type: dir, permissions: "750"}}`, `entries: {a: {type: dir, permissions: drwxr-x---}}`, `entries: {a: {type: dir, permissions: {group: 5}}}`,
		},
		{
			`entries: {r: {type: git_repo, repo: acme/widgets, subpath: .}}`, `entries: {r: {type: git_repo, repo: acme/widgets.git, host: github.com, depth: 1}}`,
			`entries: {r: {type: git_repo, repo: "https://github.com/acme/widgets.git"}}`,
		},
		{
			`entries: {r: {type: git_repo, repo: "https://${env:U}:${secret:T}@h/r"}}`,
			`entries: {r: {type: git_repo, repo: "https://h/r", username: "${env:U}", token: "${secret:T}"}}`,
		},
		{`entries: {a: {type: local_dir, src: x/../data/}}`, fmt.Sprintf(`entries: {a: {type: local_dir, src: %q}}`, filepath.Join(dir, "data"))},
		{"setup: [a, b]", "setup: {commands: [a, b], policy: deny-all}", "setup: [{commands: [a, b], timeout: 600s}]"},
	} {
		want := parse(t, dir, "%s", group[0]).Canonical()
		for _, text := range group[1:] {
			if got := parse(t, dir, "%s", text).Canonical(); !bytes.Equal(got, want) {
				t.Errorf("%s:\ngot  %s\nwant %s", text, got, want)
			}
		}
	}
}

// badManifests has a part of the error for each. A line that starts with "type" is the entry "e".
var badManifests = map[string]string{
	"entries:\n  a:\n    type: file\n    contnet: x": `line 4, column 5: entries.a.contnet: unknown key; did you mean "content"?`,
	`{"entries": {"a": {"type": "fle"}}}`:            `line 1, column 28: entries.a.type: unknown value; did you mean "file"?`,
	"entrys: {}":                                     `did you mean "entries"?`,
	"[]":                                             "expected an object",
	"version: 2\nnew: 1":                             "version 1 only",
	"root: /app":                                     "always /workspace",
	"users: [{name: a}]":                             "users: not supported",
	"groups: [{name: a}]":                            "groups: not supported",
	"extra_path_grants: [{path: /tmp}]":              "extra_path_grants: not supported",
	"remote_mount_command_allowlist: [ls]":           "not supported",

	"entries: {../a: {type: dir}}":                              `".."`,
	"entries: {a: {type: dir, children: {b/../..: {}}}}":        `".."`,
	"entries: {/etc/a: {type: dir}}":                            "must be relative",
	`entries: {'..\a': {type: dir}}`:                            "backslash",
	`entries: {"a\0": {type: dir}}`:                             "control character",
	`entries: {"": {type: dir}}`:                                "empty",
	"entries: {" + strings.Repeat("n", 256) + ": {type: dir}}":  "longer than 255",
	"entries: {a: null}":                                        "expected an object",
	"entries: {a: {}}":                                          `needs a "type"`,
	"entries: {.: {type: file, content: x}}":                    "cannot be a file",
	"entries: {.: {type: s3_mount, bucket: b}}":                 "cannot be ephemeral",
	"entries:\n a: {type: dir}\n ./a: {type: file, content: x}": `line 3, column 2: entries["./a"]: the path "a" is defined differently on line 2`,
	"entries:\n a/b: {type: dir}\n a: {type: file, content: x}": `line 2, column 2: entries["a/b"]: the entry "a/b" is inside "a", which is a file`,

	"type: file":                       `either "content"`,
	"type: file, content_base64: '!'":  "base64",
	"type: box_mount":                  "not supported",
	"type: dir, group: {name: g}":      "not supported",
	"type: dir, is_dir: false":         "contradicts",
	"type: dir, permissions: 420":      `could be octal or decimal: write "0420" or "0644"`,
	"type: dir, permissions: '4755'":   "expected a mode",
	"type: dir, permissions: {a: 1}":   "unknown key",
	"type: local_file":                 `needs "src"`,
	"type: local_file, src: a":         "must be absolute",
	"type: local_dir, src: '${env:A}'": "references work only",

	"type: git_repo, repo: widgets":                         "OWNER/NAME",
	"type: git_repo, repo: gitlab.com/a/b":                  "OWNER/NAME",
	"type: git_repo, repo: 'ext::sh -c id'":                 "expected an https",
	"type: git_repo, repo: 'fd::7'":                         "expected an https",
	"type: git_repo, repo: 'helper://h/r'":                  "expected an https",
	"type: git_repo, repo: '--upload-pack=id:r'":            "expected an https",
	"type: git_repo, repo: 'ssh://-oProxyCommand=id/r'":     "expected an https",
	"type: git_repo, repo: 'h:--upload-pack=id'":            "expected an https",
	"type: git_repo, repo: 'ssh://u:hunter2@h/r'":           "expected an https",
	"type: git_repo, repo: 'u:hunter2@h:r'":                 "expected an https",
	"type: git_repo, repo: 'https://u:hunter2/x@h/r'":       "expected an https",
	"type: git_repo, repo: 'https://h/r?token=hunter2'":     "expected an https",
	"type: git_repo, repo: 'https://u:hunter2%0a@h/r'":      "malformed",
	"type: git_repo, repo: 'https://hunter2@h/r', token: t": "both in the URL",
	"type: git_repo, repo: 'git@h:r', token: hunter2":       "http and https only",
	"type: git_repo, repo: 'https://h/r', host: other":      "whole address already",
	"type: git_repo, repo: a/b, ref: --upload-pack=id":      "not the name of a branch",
	"type: git_repo, repo: a/b, ref: 'main:refs/x'":         "not the name of a branch",
	"type: git_repo, repo: a/b, subpath: ../x":              `".."`,
	"type: git_repo, repo: a/b, token: 'hunter2${env:A}'":   "whole value",

	"type: s3_mount, bucket: b, read_only: false":                                                    "nothing is written back",
	"type: s3_mount, bucket: b, mount_path: /mnt/b":                                                  "must be inside /workspace",
	"type: s3_mount, bucket: b, mount_path: /workspace/../etc":                                       "must be inside /workspace",
	"type: s3_mount, bucket: b, secret_access_key: hunter2":                                          "both its id and its secret",
	"type: s3_mount, bucket: b, s3_provider: Wasabi":                                                 `needs "endpoint_url"`,
	"type: s3_mount, bucket: b, endpoint_url: 'https://u:hunter2@h'":                                 "without credentials",
	"type: s3_mount, bucket: b, mount_strategy: {pattern: {options: {prefix: p}}}":                   "prefix: not supported",
	"type: s3_mount, bucket: b, mount_strategy: {pattern: {extra_args: [x]}}":                        "extra_args: not supported",
	"type: s3_mount, bucket: b, mount_strategy: {type: docker_volume, driver_options: {k: hunter2}}": "driver_options: not supported",
	"type: gcs_mount, bucket: b, access_token: hunter2, anonymous: true":                             "one kind of credentials",
	"type: azure_blob_mount, container: c":                                                           `needs "account"`,

	"environment: {A=B: x}":                                                "not the name of a variable",
	"environment: {A: null}":                                               "expected a string",
	"environment: {A: {ephemeral: true}}":                                  `needs a "value"`,
	"environment: {A: {type: vault, value: x}}":                            "not supported",
	"environment: {A: 'Bearer ${secret:TOKEN}'}":                           "a secret never enters a sandbox",
	"environment: {A: '${env:'}":                                           "${env:NAME}",
	"setup: [[pip, install]]":                                              "expected a string",
	"setup: ['']":                                                          "empty",
	"setup: {policy: allow-all}":                                           `needs "commands"`,
	"setup: {commands: [a], timeout: soon}":                                "setup.timeout",
	"setup:\n commands: [a]\n policy: {alow: []}":                          `line 3, column 11: setup.policy.alow: unknown key`,
	"setup:\n commands: [a]\n policy:\n  allow: [a.example, 'b*.example']": `line 4, column 22: setup.policy.allow[1]: `,
	"setup: {commands: [a], policy: {allow: {a.example: [{transform: [{headers: {K: hunter2}}]}]}}}": "must use ${secret:NAME}",
}

func whole(text string) []byte {
	if strings.HasPrefix(text, "type") {
		text = "entries: {e: {" + text + "}}"
	}
	return []byte(text)
}

func TestBadManifests(t *testing.T) {
	for text, want := range badManifests {
		_, err := manifest.Parse(whole(text), "")
		wantError(t, err, want, "line ")
	}
	var many strings.Builder
	for i := range manifest.MaxEntries + 1 {
		fmt.Fprintf(&many, `,"%d": {"type": "dir"}`, i)
	}
	_, err := manifest.Parse([]byte(`{"entries": {`+many.String()[1:]+`}}`), "")
	wantError(t, err, "more than 10000 entries")
	_, err = manifest.Merge(parse(t, "", "setup: [%s]", strings.Repeat("a,", 1000)), parse(t, "", "setup: [b]"))
	wantError(t, err, "more than 1000 setup commands")
	_, err = manifest.Load(filepath.Join(folder(t, map[string]string{"m.yaml": "a: 1"}), "m.yaml"))
	wantError(t, err, "m.yaml: line 1, column 1")
}

func TestCanonicalFormHasNoCredential(t *testing.T) {
	for _, text := range []string{
		"type: git_repo, repo: 'https://u:hunter2@h/r'",
		"type: git_repo, repo: 'https://hunter2@h/r'",
		"type: git_repo, repo: 'https://hunter2:x-oauth-basic@h/r'",
		"type: git_repo, repo: a/b, host: 'hunter2@h'",
		"type: git_repo, repo: a/b, token: hunter2",
		"type: s3_mount, bucket: b, access_key_id: '${env:A}', secret_access_key: '${env:B}', session_token: hunter2",
		"type: gcs_mount, bucket: b, service_account_credentials: hunter2",
		"type: azure_blob_mount, account: a, container: c, sas_token: hunter2",
		"type: dir, ephemeral: true, children: {a: {type: file, content: hunter2}}",
	} {
		stored := parse(t, "", "%s", whole(text)).Canonical()
		if bytes.Contains(stored, []byte("hunter2")) {
			t.Errorf("%s is stored as %s", text, stored)
		}
		// It must not go on with other credentials instead.
		wantError(t, fetchError(t, parse(t, "", "%s", stored), manifest.Options{}), `entry "e`, "were not stored")
	}
}

func TestMerge(t *testing.T) {
	a := parse(t, "", "entries: {d: {type: dir, children: {a: {type: file, content: A}}}}\nenvironment: {X: 1}\nsetup: [one]")
	b := parse(t, "", "entries: {d: {type: dir, children: {b: {type: file, content: B}}}}\nenvironment: {X: 1, Y: 2}\nsetup: {commands: [two], policy: allow-all}")
	before := a.Canonical()
	merged := must(manifest.Merge(a, nil, b, a, &manifest.Manifest{}))
	wantTree(t, merged, manifest.Options{}, "d/ 755", "d/a 644 A", "d/b 644 B")
	setup := merged.Setup()
	if len(setup) != 2 || setup[0].Commands[0] != "one" || setup[1].Commands[0] != "two" || len(must(merged.Environment(manifest.Access{}))) != 2 || !bytes.Equal(before, a.Canonical()) {
		t.Errorf("merged: %s", merged.Canonical())
	}
	for text, want := range map[string]string{
		"entries: {d/a: {type: file, content: other}}":                  `the entry "d/a" differently`,
		"entries: {d/a: {type: file, content: A, permissions: '0600'}}": `the entry "d/a" differently`,
		"entries: {d/a/x: {type: dir}}":                                 "which is a file",
		"environment: {X: hunter2}":                                     "the variable X differently",
	} {
		_, err := manifest.Merge(a, parse(t, "", "%s", text))
		wantError(t, err, want)
	}
}

func TestSetup(t *testing.T) {
	m := parse(t, "", `setup:
  - one
  - two
  - commands: [three]
    timeout: 90s
    policy: {allow: {pypi.org: [{transform: [{headers: {Authorization: "Bearer ${secret:PIP}"}}]}, {response: {statusCode: 403}}]}}
  - four`)
	var got []string
	for _, s := range parse(t, "", "%s", m.Canonical()).Setup() {
		allowed := s.Policy.Decide(egress.Request{Protocol: egress.ProtocolDNS, Host: "pypi.org"}).Allowed()
		got = append(got, fmt.Sprint(s.Commands, s.Timeout, allowed, s.Policy.Secrets()))
	}
	if want := []string{"[one two] 10m0s false []", "[three] 1m30s true [PIP]", "[four] 10m0s false []"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestHostEnvironment(t *testing.T) {
	m := parse(t, "", `environment: {A: '<${env:HOST}> $${env:HOST} ${PATH}', B: {value: '${env:HOST}', ephemeral: true}}`)
	stored := parse(t, "", "%s", m.Canonical())
	got := must(stored.Environment(manifest.Access{Env: lookup(map[string]string{"HOST": "${env:X}"})}))
	if !maps.Equal(got, map[string]string{"A": "<${env:X}> ${env:HOST} ${PATH}", "B": "${env:X}"}) {
		t.Errorf("got %q", got)
	}
	_, err := m.Environment(manifest.Access{Env: lookup(nil)})
	wantError(t, err, "variable A: the host has no variable HOST")
	t.Setenv("HOST", "set")
	if _, err := m.Environment(manifest.Access{}); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("without permission: %v", err)
	}
}

// Whatever is accepted stays inside the workspace, and survives being stored.
func FuzzParse(f *testing.F) {
	for text := range badManifests {
		f.Add(whole(text))
	}
	f.Add(must(os.ReadFile("testdata/sdk.json")))
	f.Add(must(os.ReadFile("testdata/format1.json")))
	f.Add([]byte("setup: [a, {commands: [b], policy: {allow: [pypi.org]}, timeout: 1m}]"))
	f.Add(whole("type: git_repo, repo: 'https://u:${secret:T}@h:1/r', ref: v1, subpath: a/b, depth: 0"))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := manifest.Parse(data, "/")
		if err != nil {
			return
		}
		for _, e := range m.Entries() {
			if !fstree.ValidPath(e.Path) {
				t.Errorf("accepted the path %q", e.Path)
			}
		}
		stored := m.Canonical()
		again, err := manifest.Parse(stored, "")
		if err != nil || !bytes.Equal(again.Canonical(), stored) {
			t.Errorf("%s does not load as it was: %v", stored, err)
		}
		if twice, err := manifest.Merge(m, m); err != nil || !bytes.Equal(twice.Canonical(), stored) {
			t.Errorf("merging with itself changes it: %v", err)
		}
	})
}
