package manifest

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/document"
)

func (p *parser) children(n *document.Node, parent string) {
	for _, child := range p.members(n) {
		if p.err != nil {
			return
		}
		name, err := relative(child.Key)
		if name = path.Join(parent, name); err == nil {
			err = fits(name)
		}
		if err != nil {
			p.keep(child.KeyErrorf("%v", err))
		} else if len(p.entries) > MaxEntries {
			p.keep(child.KeyErrorf("the manifest has more than %d entries", MaxEntries))
		} else {
			p.entry(child, name)
		}
	}
}

func (p *parser) kindOf(n *document.Node) string {
	for _, member := range p.members(n) {
		if member.Key != "type" {
			continue
		}
		if name := p.text(member); name == "box_mount" || name == "s3_files_mount" {
			p.fail(member, "not supported: the buckets are S3, R2, GCS and Azure Blob")
		}
		name, err := member.OneOf(slices.Sorted(maps.Keys(kinds))...)
		p.keep(err)
		return name
	}
	p.fail(n, `an entry needs a "type"`)
	return ""
}

func (p *parser) entry(n *document.Node, at string) {
	e := &entry{path: at, kind: p.kindOf(n), fields: map[string]string{}}
	k := kinds[e.kind]
	known := append([]string{"type", "description", "ephemeral", "permissions", "group", "is_dir", "withheld"}, k.others...)
	for _, f := range k.fields {
		known = append(known, f.name)
	}
	o := p.object(n, known...)
	e.description, e.withheld = p.text(o["description"]), p.flag(o["withheld"])
	e.ephemeral = p.flag(o["ephemeral"]) || k.provider != "" && o["ephemeral"] == nil
	if e.hasMode = o["permissions"] != nil; e.hasMode {
		e.mode = p.permissions(o["permissions"])
	}
	p.unsupported(o["group"], "a sandbox has one user")
	if o["is_dir"] != nil && p.flag(o["is_dir"]) == k.file {
		p.fail(o["is_dir"], "this contradicts the type %s", e.kind)
	}
	for _, f := range k.fields {
		if value := p.text(o[f.name]); value != "" {
			e.fields[f.name] = value
			if f.name != "repo" { // which may have them in its credentials
				p.keep(checkReferences(o[f.name], value, f.role))
			}
		} else if f.role == required {
			p.fail(n, "%s needs %q", e.kind, f.name)
		}
	}
	for _, name := range []string{"src", "service_account_file"} {
		if e.fields[name] != "" {
			e.fields[name] = p.hostPath(o[name], e.fields[name])
		}
	}
	if p.err != nil {
		return
	}
	switch {
	case e.kind == "file":
		p.content(e, n, o)
	case e.kind == "git_repo":
		p.repository(e, o)
	case k.provider != "":
		p.mount(e, n, o)
	}
	switch {
	case e.path == "." && k.file:
		p.fail(n, "the workspace itself cannot be a file")
	case e.path == "." && e.ephemeral:
		p.fail(n, `the workspace itself cannot be ephemeral: set "ephemeral" to false`)
	case !put(p.entries, e.path, e):
		p.keep(n.KeyErrorf("the path %q is defined differently on line %d", e.path, p.places[e.path].Line))
	}
	p.places[e.path] = n
	p.children(o["children"], e.path)
}

func (p *parser) content(e *entry, n *document.Node, o object) {
	plain, encoded := o["content"], o["content_base64"]
	if plain != nil && encoded != nil || plain == nil && encoded == nil && !e.withheld {
		p.fail(n, `a file needs either "content" or "content_base64"`)
	}
	text, err := cmp.Or(plain, encoded).Scalar()
	p.keep(err)
	if e.content = text; encoded != nil {
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
		if e.content = string(data); err != nil {
			p.fail(encoded, "%v", err)
		}
	}
}

// permissions reads the SDK's object, an octal mode, or the letters that ls shows.
func (p *parser) permissions(n *document.Node) (mode uint32) {
	if n.Kind == document.Object {
		o := p.object(n, "owner", "group", "other", "directory")
		p.flag(o["directory"]) // the entry's type settles that
		for _, who := range []string{"owner", "group", "other"} {
			bits, err := o[who].Int(0, 7)
			if p.keep(err); who == "owner" && o[who] == nil {
				bits = 7
			}
			mode = mode<<3 | uint32(bits)
		}
		return mode
	}
	text := p.text(n)
	if len(text) == 10 && (text[0] == '-' || text[0] == 'd') {
		text = text[1:]
	}
	if len(text) == 9 {
		letters := true
		for i := range 9 {
			if mode <<= 1; text[i] == "rwx"[i%3] {
				mode |= 1
			} else if text[i] != '-' {
				letters = false
			}
		}
		if letters {
			return mode
		}
	}
	bits, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
	if decimal, _ := strconv.Atoi(text); err != nil || len(text) < 3 {
		p.fail(n, `expected a mode from "000" to "777", letters such as "rw-r--r--", or {owner, group, other}`)
	} else if n.Kind == document.Number && text[0] != '0' && decimal <= 0o777 {
		p.fail(n, `%s could be octal or decimal: write "0%[1]s" or "0%o"`, text, decimal)
	}
	return uint32(bits)
}

func (p *parser) mount(e *entry, n *document.Node, o object) {
	if at := o["mount_path"]; at != nil {
		name := p.text(at)
		if rest, inside := strings.CutPrefix(name+"/", Root+"/"); inside {
			name = "./" + rest
		}
		var err error
		if e.path, err = relative(name); err != nil {
			p.fail(at, "must be inside %s: %v", Root, err)
		}
	}
	if o["read_only"] != nil && !p.flag(o["read_only"]) {
		p.fail(o["read_only"], "not supported: the objects are copied in, and nothing is written back to the bucket")
	}
	p.strategy(o["mount_strategy"])
	if provider := e.fields["s3_provider"]; provider != "" && !strings.EqualFold(provider, "AWS") && e.fields["endpoint_url"] == "" {
		p.fail(o["s3_provider"], `a provider other than AWS needs "endpoint_url"`)
	}
	delete(e.fields, "s3_provider")
	for _, name := range []string{"endpoint_url", "custom_domain", "endpoint"} {
		address := e.fields[name]
		if u, err := url.Parse(address); address != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(address, "@?#")) {
			p.fail(o[name], "expected an http or https URL, without credentials or a query")
		}
	}
	has := func(name string) bool { return e.fields[name] != "" }
	ways := 0
	for _, name := range []string{"secret_access_key", "access_token", "service_account_credentials", "service_account_file", "account_key", "sas_token", "identity_client_id"} {
		if has(name) {
			ways++
		}
	}
	if e.anonymous = p.flag(o["anonymous"]); ways > 1 || ways > 0 && e.anonymous {
		p.fail(n, "give one kind of credentials, not several")
	}
	if id := has("access_key_id") || has("access_id"); id != has("secret_access_key") || has("session_token") && !id {
		p.fail(n, "an access key needs both its id and its secret")
	}
}

// strategy checks a mount_strategy. How the SDK would mount a bucket makes no
// difference to a copy, but some of its settings change what is mounted.
func (p *parser) strategy(n *document.Node) {
	const why = "the objects are copied in with the entry's own fields, and no mounting program runs"
	o := p.object(n, "type", "pattern", "driver", "driver_options")
	_, err := o["type"].OneOf("in_container", "docker_volume")
	p.keep(err)
	p.unsupported(o["driver_options"], why)
	pattern := p.object(o["pattern"], strings.Fields(`type options mode remote_name extra_args nfs_addr nfs_mount_options
		config_file_path allow_other log_type log_level cache_type cache_path cache_size_mb block_cache_block_size_mb
		block_cache_disk_timeout_sec file_cache_timeout_sec file_cache_max_size_mb attr_cache_timeout_sec
		entry_cache_timeout_sec negative_entry_cache_timeout_sec`)...)
	options := p.object(pattern["options"], "prefix", "region", "endpoint_url")
	for _, setting := range []*document.Node{pattern["extra_args"], pattern["config_file_path"], options["prefix"], options["region"], options["endpoint_url"]} {
		p.unsupported(setting, why)
	}
}
