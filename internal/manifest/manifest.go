// Package manifest says what a sandbox starts with: it reads and merges manifests,
// and fetches their sources on the host.
//
// The format is that of OpenAI's Agents SDK, with additions. Buckets are reached
// through package objects, so this package links no cloud SDK.
package manifest

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

const (
	// MaxSize bounds a manifest's text, and its canonical form.
	MaxSize = 16 << 20
	// MaxEntries bounds the entries of a manifest, children included.
	MaxEntries = 10_000
	// Root is where the workspace is in a sandbox.
	Root = "/workspace"

	version      = 1
	maxVariables = 1000
	maxCommands  = 1000
)

// A Manifest is valid and immutable. The zero value is an empty one.
type Manifest struct {
	entries   map[string]*entry // by path; the children of folders are entries too
	variables map[string]variable
	setup     []Setup
}

// An entry is one thing to put in the workspace.
type entry struct {
	path        string // clean and relative; "." is the workspace
	kind        string // a key of kinds
	description string
	ephemeral   bool
	mode        uint32
	hasMode     bool
	fields      map[string]string // those of the kind, if not empty
	content     string
	depth       int64 // commits of history; 0 for all
	anonymous   bool
	withheld    bool // read from a canonical form, which lacks its credentials or content
}

// An Entry describes an entry, for a listing or a model's instructions.
type Entry struct {
	Path, Type, Description string
	Ephemeral               bool
}

// Entries lists the entries, each folder before what is in it.
func (m *Manifest) Entries() (list []Entry) {
	for _, e := range m.sorted() {
		list = append(list, Entry{e.path, e.kind, e.description, m.isEphemeral(e.path)})
	}
	return list
}

// Ephemeral lists the paths that snapshots leave out, with all that is below them.
func (m *Manifest) Ephemeral() (paths []string) {
	for _, e := range m.sorted() {
		if e.ephemeral && !m.isEphemeral(path.Dir(e.path)) {
			paths = append(paths, e.path)
		}
	}
	return paths
}

// Setup lists the groups of commands to run, in order.
func (m *Manifest) Setup() []Setup { return slices.Clone(m.setup) }

func (m *Manifest) sorted() []*entry {
	return slices.SortedFunc(maps.Values(m.entries), func(a, b *entry) int { return fstree.Compare(a.path, b.path) })
}

func (m *Manifest) isEphemeral(p string) bool {
	for ; p != "."; p = path.Dir(p) {
		if e := m.entries[p]; e != nil && e.ephemeral {
			return true
		}
	}
	return false
}

// Merge joins manifests. A path or variable that two of them define differently is
// an error. Setups run in the order given, and one that is repeated runs once.
func Merge(manifests ...*Manifest) (*Manifest, error) {
	merged := empty()
	for _, m := range manifests {
		if m == nil {
			continue
		}
		for _, e := range m.sorted() {
			if !put(merged.entries, e.path, e) {
				return nil, fmt.Errorf("the manifests define the entry %q differently", e.path)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(m.variables)) {
			if !put(merged.variables, name, m.variables[name]) {
				return nil, fmt.Errorf("the manifests define the variable %s differently", name)
			}
		}
		earlier := merged.setup
		for _, s := range m.setup {
			if !slices.ContainsFunc(earlier, s.equal) {
				merged.setup = append(merged.setup, s)
			}
		}
	}
	if _, err := merged.check(); err != nil {
		return nil, err
	}
	return merged, nil
}

// Override returns m with the definitions of top in place of its own, and the setups
// of top that m lacks, which are the last of the result.
func (m *Manifest) Override(top *Manifest) (*Manifest, []Setup, error) {
	rest := &Manifest{entries: maps.Clone(m.entries), variables: maps.Clone(m.variables), setup: m.setup}
	maps.DeleteFunc(rest.entries, func(p string, _ *entry) bool { return top.entries[p] != nil })
	maps.DeleteFunc(rest.variables, func(name string, _ variable) bool {
		_, replaced := top.variables[name]
		return replaced
	})
	merged, err := Merge(rest, top)
	if err != nil {
		return nil, nil, err
	}
	return merged, merged.Setup()[len(m.setup):], nil
}

func empty() *Manifest {
	return &Manifest{entries: map[string]*entry{}, variables: map[string]variable{}}
}

// put adds a value, unless its key has another.
func put[T any](into map[string]T, key string, value T) bool {
	if old, taken := into[key]; taken {
		return reflect.DeepEqual(old, value)
	}
	into[key] = value
	return true
}

// check tests what concerns the whole manifest, and returns the entry at fault, if one is.
func (m *Manifest) check() (culprit string, err error) {
	commands := 0
	for _, s := range m.setup {
		commands += len(s.Commands)
	}
	switch {
	case len(m.entries) > MaxEntries:
		return "", fmt.Errorf("the manifest has more than %d entries", MaxEntries)
	case len(m.variables) > maxVariables:
		return "", fmt.Errorf("the manifest has more than %d variables", maxVariables)
	case commands > maxCommands:
		return "", fmt.Errorf("the manifest has more than %d setup commands", maxCommands)
	}
	for _, e := range m.sorted() {
		for p := path.Dir(e.path); p != "."; p = path.Dir(p) {
			if above := m.entries[p]; above != nil && kinds[above.kind].file {
				return e.path, fmt.Errorf("the entry %q is inside %q, which is a file", e.path, p)
			}
		}
	}
	if len(m.Canonical()) > MaxSize {
		return "", fmt.Errorf("the manifest is larger than %d MiB as JSON: use local_file for large content", MaxSize>>20)
	}
	return "", nil
}
