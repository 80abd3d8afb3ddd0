package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/document"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/textfile"
)

const (
	maxName  = 255      // bytes in the name of a file, on Linux
	maxField = 64 << 10 // bytes in a field, variable or command
)

// Load reads a manifest's file. Its local paths are relative to the file's folder.
func Load(file string) (*Manifest, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var m *Manifest
	data, err := textfile.Read(f, MaxSize)
	if err == nil {
		m, err = Parse(data, filepath.Dir(file))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return m, nil
}

// Parse reads JSON or YAML, such as [Manifest.Canonical] gives. Local paths are
// relative to dir, and must be absolute if that is empty. It reads none of them.
// Errors give their place, and quote no credential.
func Parse(data []byte, dir string) (*Manifest, error) {
	root, err := document.Parse(data, MaxSize)
	if err != nil {
		return nil, err
	}
	p := &parser{Manifest: empty(), dir: dir, places: map[string]*document.Node{}}
	p.top(root)
	if p.err != nil {
		return nil, p.err
	}
	if culprit, err := p.check(); culprit != "" {
		return nil, p.places[culprit].KeyErrorf("%v", err)
	} else if err != nil {
		return nil, err
	}
	return p.Manifest, nil
}

// FromValue is Parse for the JSON of a Go value. Its errors have a path, but no line.
func FromValue(value any, dir string) (*Manifest, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	m, err := Parse(data, dir)
	if at, ok := errors.AsType[*document.Error](err); ok {
		return nil, fmt.Errorf("%s: %s", at.Path, at.Message)
	}
	return m, err
}

// A parser keeps its first error, and goes on with zero values.
type parser struct {
	*Manifest
	dir    string
	places map[string]*document.Node // of the entries
	err    error
}

// object has the members of an object by key. As in the SDK, a null is left out.
type object map[string]*document.Node

func (p *parser) keep(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) fail(n *document.Node, format string, args ...any) {
	if p.err == nil {
		p.err = n.Errorf(format, args...)
	}
}

func (p *parser) object(n *document.Node, known ...string) object {
	fields, err := n.Fields(known...)
	p.keep(err)
	for key, member := range fields {
		if member.Kind == document.Null {
			delete(fields, key)
		}
	}
	return fields
}

func (p *parser) members(n *document.Node) []*document.Node {
	members, err := n.Members()
	p.keep(err)
	return members
}

func (p *parser) items(n *document.Node) []*document.Node {
	items, err := n.Items()
	p.keep(err)
	return items
}

func (p *parser) flag(n *document.Node) bool {
	b, err := n.Bool()
	p.keep(err)
	return b
}

// text also takes a number as it was written: a tag such as 1.10, or a commit of digits.
func (p *parser) text(n *document.Node) string {
	s, err := n.Scalar()
	p.keep(err)
	if len(s) > maxField {
		p.fail(n, "longer than the limit of %d KiB", maxField>>10)
	} else if strings.ContainsRune(s, 0) || !utf8.ValidString(s) {
		p.fail(n, "expected text without NUL")
	}
	return s
}

// unsupported refuses a setting of the SDK, unless it is absent or empty.
func (p *parser) unsupported(n *document.Node, why string) {
	if n == nil {
		return
	}
	items, notList := n.Items()
	members, notObject := n.Members()
	if notList != nil && notObject != nil || len(items)+len(members) > 0 {
		p.fail(n, "not supported: %s", why)
	}
}

// sdkAllowlist is the SDK's default remote_mount_command_allowlist, which every dump has.
const sdkAllowlist = "ls find stat cat less head tail du grep rg wc sort cut cp tee echo mkdir rm"

func (p *parser) top(root *document.Node) {
	// A later version may have other keys, so this comes first.
	for _, n := range p.members(root) {
		if n.Key == "version" && n.Kind != document.Null && strings.TrimSuffix(p.text(n), ".0") != fmt.Sprint(version) {
			p.fail(n, "this Paddock reads manifests of version %d only", version)
		}
	}
	o := p.object(root, "version", "root", "entries", "environment", "setup", "users", "groups", "extra_path_grants", "remote_mount_command_allowlist")
	if n := o["root"]; n != nil && path.Clean(p.text(n)) != Root {
		p.fail(n, "not supported: the workspace is always %s", Root)
	}
	p.unsupported(o["users"], "a sandbox has one user")
	p.unsupported(o["groups"], "a sandbox has one user")
	p.unsupported(o["extra_path_grants"], "a sandbox never sees the host's paths; copy them in with local_dir, which needs no grant")
	if n := o["remote_mount_command_allowlist"]; n != nil {
		list, err := n.Strings()
		if p.keep(err); strings.Join(list, " ") != sdkAllowlist {
			p.fail(n, "not supported: buckets are copied, and every command can use the copy")
		}
	}
	p.children(o["entries"], ".")
	p.environment(o["environment"])
	p.setups(o["setup"])
}

// relative cleans a path that must stay inside its folder.
func relative(p string) (string, error) {
	switch {
	case p == "":
		return "", errors.New(`the path is empty (the folder itself is ".")`)
	case path.IsAbs(p):
		return "", errors.New("the path must be relative")
	case strings.Contains(p, `\`):
		return "", errors.New("write paths with /, not with a backslash")
	case slices.Contains(strings.Split(p, "/"), ".."):
		return "", errors.New(`the path must not contain "..", which could lead outside`)
	case strings.ContainsFunc(p, unicode.IsControl) || !utf8.ValidString(p):
		return "", errors.New("the path has a control character")
	}
	p = path.Clean(p)
	return p, fits(p)
}

// fits reports why Linux could not hold a path in the workspace, if it could not.
func fits(p string) error {
	if len(Root)+1+len(p) > fstree.MaxPath {
		return fmt.Errorf("the path is longer than %d bytes", fstree.MaxPath-len(Root)-1)
	}
	for name := range strings.SplitSeq(p, "/") {
		if len(name) > maxName {
			return fmt.Errorf("a name in the path is longer than %d bytes", maxName)
		}
	}
	return nil
}

// hostPath makes a local path absolute. Links in the manifest's own folder are
// resolved now, because a fetch follows none.
func (p *parser) hostPath(n *document.Node, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	if p.dir == "" {
		p.fail(n, "the path must be absolute, since this manifest has no folder")
		return ""
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		p.fail(n, "~ is not expanded: write the whole path")
	}
	dir, err := filepath.Abs(p.dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		p.fail(n, "the manifest's folder: %v", err)
	} else if !utf8.ValidString(dir) {
		p.fail(n, "the name of the manifest's folder is not UTF-8")
	}
	return filepath.Join(dir, name)
}
