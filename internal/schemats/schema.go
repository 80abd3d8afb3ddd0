package schemats

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 200
)

// An object is a JSON object that keeps the order of its keys. Its values are
// *object, []any, string, json.Number, bool or nil.
type object struct {
	keys   []string
	values map[string]any
}

// get returns the value of a key, or the zero T if it is absent or of another type.
func get[T any](o *object, key string) T {
	v, _ := o.values[key].(T)
	return v
}

func (o *object) has(key string) bool {
	_, ok := o.values[key]
	return ok
}

// Check reports why schema cannot be read at all. An empty one allows anything.
func Check(schema []byte) error {
	_, err := parse(schema)
	return err
}

// parse returns an *object or a bool. With an error it returns true.
func parse(schema []byte) (any, error) {
	switch text := bytes.TrimSpace(schema); {
	case len(text) == 0 || string(text) == "null":
		return true, nil
	case len(text) > maxSchemaBytes:
		return true, errors.New("it is larger than 1 MiB")
	case !json.Valid(text):
		return true, errors.New("it is not valid JSON")
	case !strings.Contains("{tf", string(text[:1])):
		return true, errors.New("it is neither an object nor a boolean")
	}
	decoder := json.NewDecoder(bytes.NewReader(schema))
	decoder.UseNumber()
	root, err := read(decoder, 0)
	if err != nil {
		return true, err
	}
	return root, nil
}

func read(decoder *json.Decoder, depth int) (any, error) {
	token, err := decoder.Token()
	if _, opens := token.(json.Delim); !opens {
		return token, err
	}
	if depth == maxSchemaDepth {
		return nil, fmt.Errorf("it is nested more than %d deep", maxSchemaDepth)
	}
	parts := []any{}
	for decoder.More() {
		part, err := read(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	if _, err := decoder.Token(); err != nil || token == json.Delim('[') {
		return parts, err
	}
	o := &object{values: make(map[string]any, len(parts)/2)}
	for i := 0; i < len(parts); i += 2 {
		key := parts[i].(string)
		if !o.has(key) {
			o.keys = append(o.keys, key)
		}
		o.values[key] = parts[i+1]
	}
	return o, nil
}

// A document is a whole schema, within which references resolve.
type document struct {
	root  any
	named map[string]*object // by $id, and by "#" and $anchor

	refersToRoot bool
}

func newDocument(schema []byte) *document {
	root, _ := parse(schema) // an unreadable schema allows anything
	d := &document{root: root, named: map[string]*object{}}
	d.collect(root)
	return d
}

func (d *document) collect(node any) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			d.collect(element)
		}
	case *object:
		if id := strings.TrimSuffix(get[string](node, "$id"), "#"); id != "" {
			d.named[id] = node
		}
		d.refersToRoot = d.refersToRoot || get[string](node, "$ref") == "#"
		if anchor := get[string](node, "$anchor"); anchor != "" {
			d.named["#"+anchor] = node
		}
		for _, key := range node.keys {
			d.collect(node.values[key])
		}
	}
}

// resolve returns what ref names, or nil if that is not in the document.
func (d *document) resolve(ref string) any {
	if target, ok := d.named[ref]; ok {
		return target
	}
	base, pointer, _ := strings.Cut(ref, "#")
	node := d.root
	if resource, ok := d.named[base]; ok {
		node = resource
	} else if base != "" {
		return nil
	}
	if decoded, err := url.PathUnescape(pointer); err == nil {
		pointer = decoded
	}
	steps := strings.Split(pointer, "/")
	if steps[0] != "" {
		return nil
	}
	for _, step := range steps[1:] {
		switch parent := node.(type) {
		case *object:
			node = parent.values[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			node = parent[i]
		default:
			return nil
		}
	}
	return node
}

// circular reports whether s stands for itself with no object or array in
// between, which TypeScript forbids.
func (d *document) circular(s *object) bool {
	seen := map[*object]bool{}
	for todo := []any{s}; len(todo) > 0; todo = todo[1:] {
		next, ok := todo[0].(*object)
		if next == s && seen[s] {
			return true
		}
		if !ok || seen[next] {
			continue
		}
		seen[next] = true
		if ref, ok := next.values["$ref"].(string); ok {
			todo = append(todo, d.resolve(ref))
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			todo = append(todo, get[[]any](next, keyword)...)
		}
	}
	return false
}
