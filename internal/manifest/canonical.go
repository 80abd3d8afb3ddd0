package manifest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Canonical returns the form to store: JSON that [Parse] reads, the same for every
// way of writing the manifest, and with absolute local paths.
//
// It holds references as they are, but no credential, no content of an ephemeral
// file and no value of an ephemeral variable. What had one is marked as withheld.
func (m *Manifest) Canonical() []byte {
	entries, variables := map[string]any{}, map[string]any{}
	for _, e := range m.entries {
		entries[e.path] = e.canonical(m.isEphemeral(e.path))
	}
	for name, v := range m.variables {
		o := sparse{"value": v.value}
		o.set("description", v.description)
		o.set("ephemeral", v.ephemeral)
		if _, _, isReference := reference(v.value); v.withheld || v.ephemeral && !isReference {
			delete(o, "value")
			o["withheld"] = true
		}
		variables[name] = o
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	// Text, numbers and JSON cannot fail to encode.
	_ = encoder.Encode(sparse{"version": version, "entries": entries, "environment": sparse{"value": variables}, "setup": m.canonicalSetup()})
	return bytes.TrimSpace(out.Bytes())
}

// sparse is a JSON object that can leave out zero values.
type sparse map[string]any

func (s sparse) set(key string, value any) {
	if value != "" && value != false {
		s[key] = value
	}
}

func (e *entry) canonical(ephemeral bool) sparse {
	o := sparse{"type": e.kind, "ephemeral": e.ephemeral}
	o.set("description", e.description)
	o.set("anonymous", e.anonymous)
	if e.hasMode {
		o["permissions"] = fmt.Sprintf("%04o", e.mode)
	}
	withheld := e.withheld || e.holdsCredential() || ephemeral && e.content != ""
	o.set("withheld", withheld)
	for _, f := range kinds[e.kind].fields {
		if !withheld || f.role < identity {
			o.set(f.name, e.fields[f.name])
		}
	}
	switch {
	case e.kind == "git_repo":
		o["depth"] = e.depth
	case e.kind != "file" || withheld:
	case utf8.ValidString(e.content) && !strings.Contains(e.content, "\x00"):
		o["content"] = e.content
	default:
		o["content_base64"] = base64.StdEncoding.EncodeToString([]byte(e.content))
	}
	return o
}

func (e *entry) holdsCredential() bool {
	return slices.ContainsFunc(kinds[e.kind].fields, func(f field) bool {
		_, _, isReference := reference(e.fields[f.name])
		// Git hosts take a token in place of the user's name.
		secret := f.role == credential || f.name == "username" && e.fields["token"] == ""
		return secret && e.fields[f.name] != "" && !isReference
	})
}

// Withheld lists what a restore from this manifest goes without, because it was read
// from a canonical form: the paths of ephemeral entries, and the names of variables.
func (m *Manifest) Withheld() (paths, variables []string) {
	for _, e := range m.sorted() {
		if e.withheld && m.isEphemeral(e.path) {
			paths = append(paths, e.path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.variables)) {
		if m.variables[name].withheld {
			variables = append(variables, name)
		}
	}
	return paths, variables
}
