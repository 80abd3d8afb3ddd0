package manifest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Portable returns the manifest as JSON that needs nothing of this host. Its local
// files and repositories are written out, and so are the credentials that it takes
// from the environment. Variables that it takes from there are returned apart.
//
// A written-out file has no time, and there is no form for a link. The limit is on
// the bytes of those files.
func (m *Manifest) Portable(ctx context.Context, options Options, limit int64) (text []byte, env map[string]string, err error) {
	entries, local := map[string]sparse{}, empty()
	for _, e := range m.sorted() {
		if e.isLocal() {
			local.entries[e.path] = e
		} else if entries[e.path], err = e.spelledOut(ctx, options.Access); err != nil {
			return nil, nil, e.failure(err)
		}
	}
	options.Limits = Limits{Files: MaxEntries, Bytes: limit}
	tree, err := local.Fetch(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	defer tree.Close()
	for _, it := range tree.items {
		if err := it.writeOut(entries); err != nil {
			return nil, nil, it.owner.failure(err)
		}
	}
	if env, err = m.Environment(options.Access); err != nil {
		return nil, nil, err
	}
	variables := sparse{}
	for name, v := range m.variables {
		if value, known := env[name]; known && Literal(value) == v.value {
			variables[name] = sparse{"value": v.value, "description": v.description, "ephemeral": v.ephemeral}
			delete(env, name)
		}
	}
	text, err = json.Marshal(sparse{"version": version, "entries": entries, "environment": sparse{"value": variables}, "setup": m.canonicalSetup()})
	return text, env, err
}

func (e *entry) isLocal() bool {
	if e.kind == "git_repo" {
		protocol, _, _ := gitTransport(e.fields["repo"]) // Parse has checked it
		return protocol == "file"
	}
	return strings.HasPrefix(e.kind, "local_")
}

// spelledOut is the canonical form with nothing withheld.
func (e *entry) spelledOut(ctx context.Context, access Access) (_ sparse, err error) {
	o := e.canonical(false)
	if !e.withheld {
		delete(o, "withheld")
	}
	for name, value := range e.fields {
		if from, _, _ := reference(value); from == "env" {
			if value, err = access.resolve(ctx, value, nil); err != nil {
				return nil, err
			}
		}
		o.set(name, value)
	}
	return o, nil
}

// writeOut adds the item as an entry of its own.
func (it *item) writeOut(entries map[string]sparse) error {
	o := sparse{"type": "dir", "permissions": fmt.Sprintf("%04o", it.Mode&0o777)}
	if it.Path == it.owner.path {
		o.set("description", it.owner.description)
		o.set("ephemeral", it.owner.ephemeral)
	}
	given := entries[it.Path]
	switch {
	case it.Kind != fstree.File && it.Kind != fstree.Dir:
		return fmt.Errorf("%q is a %v, which cannot be sent in a manifest", it.Path, it.Kind)
	case !utf8.ValidString(it.Path):
		return fmt.Errorf("the name %q is not UTF-8, and cannot be sent in a manifest", it.Path)
	case given != nil && (it.Kind == fstree.File || given["type"] == "file"):
		return fmt.Errorf("%q conflicts with another entry", it.Path)
	case given != nil:
		return nil
	case it.Kind == fstree.File:
		content := []byte(it.inline)
		if it.staged.file != nil {
			var err error
			if content, err = io.ReadAll(io.NewSectionReader(it.staged.file, it.staged.offset, it.staged.size)); err != nil {
				return err
			}
		}
		o["type"], o["content_base64"] = "file", base64.StdEncoding.EncodeToString(content)
	}
	entries[path.Clean(it.Path)] = o
	return nil
}
