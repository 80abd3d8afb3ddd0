package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errYAMLSyntax = errors.New("not valid YAML")

func parseYAML(text []byte, limit int) (*Node, error) {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	var root *Node
	for {
		var doc yaml.Node
		switch err := documents.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the document is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, text)
		}
		top := doc.Content[0]
		if top.ShortTag() == "!!null" && top.Value == "" {
			continue // a stray "---"
		}
		if root != nil {
			return nil, &Error{Line: top.Line, Column: top.Column, Message: "a second document starts here; only one is allowed"}
		}
		root = &Node{}
		// Every value costs one, so a file without aliases stays within twice its size.
		r := yamlReader{budget: 2*min(limit, 16*len(text)+1<<16) + 1}
		if err := r.read(root, top, 0); err != nil {
			return nil, err
		}
	}
}

func syntaxError(err error, text []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if star := regexp.MustCompile(`(?m)(^|[-\[,:])[ \t]*\*([.:,\]]|[ \t\r]*$)`).FindIndex(text); star != nil {
		at := cursor{text: text}
		line, _ := at.advance(star[0])
		message += fmt.Sprintf(" (text that starts with *, as on line %d, needs quotes)", line)
	}
	return fmt.Errorf("%w: %s", errYAMLSyntax, message)
}

// yamlReader copies the library's tree, with its aliases written out.
type yamlReader struct {
	budget int // values and bytes that may still be made
}

func (r *yamlReader) spend(at, from *yaml.Node) error {
	if r.budget -= 1 + len(from.Value); r.budget < 0 {
		return &Error{Line: at.Line, Column: at.Column, Message: "aliases make the document too large"}
	}
	return nil
}

func resolve(y *yaml.Node) *yaml.Node {
	if y.Kind == yaml.AliasNode {
		return y.Alias
	}
	return y
}

func (r *yamlReader) read(n *Node, at *yaml.Node, depth int) error {
	y := resolve(at)
	n.Line, n.Column = at.Line, at.Column
	if err := r.spend(at, y); err != nil {
		return err
	}
	if y.Kind != yaml.ScalarNode && depth >= maxDepth {
		return n.tooDeep()
	}
	switch tag := y.ShortTag(); {
	case y.Kind == yaml.SequenceNode && tag == "!!seq":
		n.Kind = List
		for _, item := range y.Content {
			if err := r.read(n.add(&Node{}), item, depth+1); err != nil {
				return err
			}
		}
	case y.Kind == yaml.MappingNode && tag == "!!map":
		n.Kind = Object
		return r.readMembers(n, y, depth+1)
	case y.Kind == yaml.ScalarNode && (tag == "!!str" || tag == "!!timestamp" || tag == "!!merge"):
		n.Kind, n.text = String, y.Value
	case y.Kind == yaml.ScalarNode && (tag == "!!int" || tag == "!!float"):
		n.Kind, n.text = Number, y.Value
	case tag == "!!bool" && (strings.EqualFold(y.Value, "true") || strings.EqualFold(y.Value, "false")):
		n.Kind, n.text = Bool, y.Value
	case y.Kind != yaml.ScalarNode || tag != "!!null":
		return n.Errorf("this YAML tag is not supported (text that starts with ! needs quotes)")
	}
	return nil
}

func (r *yamlReader) readMembers(n *Node, y *yaml.Node, depth int) error {
	keys := keySet{}
	var merged []*Node
	for i := 0; i+1 < len(y.Content); i += 2 {
		at, key := y.Content[i], resolve(y.Content[i])
		if key.Kind != yaml.ScalarNode {
			return &Error{Line: at.Line, Column: at.Column, Path: n.Path(), Message: "a key must be a string"}
		}
		if err := r.spend(at, key); err != nil {
			return err
		}
		member := &Node{Key: key.Value, parent: n, keyLine: at.Line, keyColumn: at.Column}
		if err := keys.add(member); err != nil {
			return err
		}
		if err := r.read(member, y.Content[i+1], depth); err != nil {
			return err
		}
		switch {
		case key.ShortTag() != "!!merge":
			n.add(member)
		case member.Kind == List:
			merged = member.children
		default:
			merged = []*Node{member}
		}
	}
	// "<<" supplies the keys that the object lacks, the first source winning.
	for _, source := range merged {
		members, err := source.Members()
		if err != nil {
			return err
		}
		for _, m := range members {
			if keys[m.Key] == nil {
				keys[m.Key] = n.add(m)
			}
		}
	}
	return nil
}
