package document

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// jsonReader builds the tree of a text that is known to be valid JSON. A YAML
// parser would refuse some of that: tabs, \/, surrogate pairs, long keys.
type jsonReader struct {
	tokens *json.Decoder
	at     cursor
}

func parseJSON(text []byte) (*Node, error) {
	r := jsonReader{tokens: json.NewDecoder(bytes.NewReader(text)), at: cursor{text: text}}
	r.tokens.UseNumber()
	root := &Node{}
	if err := r.read(root, 0); err != nil {
		return nil, err
	}
	return root, nil
}

func (r *jsonReader) next() (token json.Token, line, column int, err error) {
	start := int(r.tokens.InputOffset())
	for strings.IndexByte(" \t\r\n,:", r.at.text[start]) >= 0 {
		start++
	}
	line, column = r.at.advance(start)
	token, err = r.tokens.Token()
	return token, line, column, err
}

func (r *jsonReader) read(n *Node, depth int) (err error) {
	var token json.Token
	if token, n.Line, n.Column, err = r.next(); err != nil {
		return err
	}
	switch v := token.(type) {
	case bool:
		n.Kind, n.text = Bool, strconv.FormatBool(v)
	case json.Number:
		n.Kind, n.text = Number, v.String()
	case string:
		n.Kind, n.text = String, v
	case json.Delim:
		if depth == maxDepth {
			return n.tooDeep()
		}
		if n.Kind = List; v == '{' {
			n.Kind = Object
		}
		return r.readChildren(n, depth+1)
	}
	return nil
}

func (r *jsonReader) readChildren(n *Node, depth int) error {
	keys := keySet{}
	for r.tokens.More() {
		child := n.add(&Node{})
		if n.Kind == Object {
			key, line, column, err := r.next()
			if err != nil {
				return err
			}
			child.Key, child.keyLine, child.keyColumn = key.(string), line, column
			if err := keys.add(child); err != nil {
				return err
			}
		}
		if err := r.read(child, depth); err != nil {
			return err
		}
	}
	_, err := r.tokens.Token()
	return err
}
