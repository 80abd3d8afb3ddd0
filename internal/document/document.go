// Package document loads the JSON and YAML files that users write, as a tree
// whose errors say where in the file the fault is.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/textfile"
)

// maxDepth bounds the nesting of lists and objects.
const maxDepth = 100

// Parse reads one JSON or YAML document of at most limit bytes. Valid JSON has
// JSON's meaning. A repeated key is an error, and so is an empty document.
func Parse(data []byte, limit int) (*Node, error) {
	text, err := textfile.Read(bytes.NewReader(data), limit)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(text) {
		at := cursor{text: text}
		line, column := at.advance(firstInvalid(text))
		return nil, &Error{Line: line, Column: column, Message: "this is not UTF-8 text"}
	}
	jsonErr := json.Unmarshal(text, new(json.RawMessage))
	if jsonErr == nil {
		return parseJSON(text)
	}
	root, err := parseYAML(text, limit)
	var syntax *json.SyntaxError
	if errors.Is(err, errYAMLSyntax) && looksLikeJSON(text) && errors.As(jsonErr, &syntax) {
		at := cursor{text: text}
		line, column := at.advance(max(0, int(syntax.Offset)-1))
		return nil, &Error{Line: line, Column: column, Message: "not valid JSON: " + syntax.Error()}
	}
	return root, err
}

func looksLikeJSON(text []byte) bool {
	rest := bytes.TrimLeft(text, " \t\r\n")
	inner := bytes.TrimLeft(rest, "{[ \t\r\n")
	return len(inner) < len(rest) && bytes.HasPrefix(inner, []byte(`"`))
}

func firstInvalid(text []byte) (offset int) {
	for {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size <= 1 {
			return offset
		}
		offset += size
	}
}

// Error is a fault at a place in a document.
type Error struct {
	Line, Column int    // from 1; columns count characters
	Path         string // such as allow["api.example.com"][0].match; empty at the top
	Message      string
}

func (e *Error) Error() string {
	place := fmt.Sprintf("line %d, column %d: ", e.Line, e.Column)
	if e.Path != "" {
		place += e.Path + ": "
	}
	return place + e.Message
}

// Errorf returns an [*Error] at the place of n.
func (n *Node) Errorf(format string, args ...any) error {
	return &Error{Line: n.Line, Column: n.Column, Path: n.Path(), Message: fmt.Sprintf(format, args...)}
}

// KeyErrorf is Errorf for a fault in the key that n is the value of.
func (n *Node) KeyErrorf(format string, args ...any) error {
	return &Error{Line: n.keyLine, Column: n.keyColumn, Path: n.Path(), Message: fmt.Sprintf(format, args...)}
}

// Path says how n is reached from the top of its document.
func (n *Node) Path() string {
	if n.parent == nil {
		return ""
	}
	above := n.parent.Path()
	plain, _ := regexp.MatchString(`^[A-Za-z_]\w*$`, n.Key)
	switch {
	case n.parent.Kind == List:
		return above + "[" + strconv.Itoa(n.index) + "]"
	case !plain:
		return above + "[" + strconv.Quote(n.Key) + "]"
	case above == "":
		return n.Key
	}
	return above + "." + n.Key
}

// cursor turns offsets, given in rising order, into lines and columns.
type cursor struct {
	text                 []byte
	offset, line, column int
}

func (c *cursor) advance(to int) (line, column int) {
	for ; c.offset < to; c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.line, c.column = c.line+1, 0
		} else if utf8.RuneStart(b) {
			c.column++
		}
	}
	return c.line + 1, c.column + 1
}
