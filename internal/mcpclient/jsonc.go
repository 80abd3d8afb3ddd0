package mcpclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// standardJSON blanks out comments and trailing commas, which keeps every
// offset, and checks the syntax of the rest.
func standardJSON(data []byte) ([]byte, error) {
	out := bytes.Clone(data)
	var last byte // the latest byte that is neither space nor comment
	comma := -1   // where that byte is, if it is a comma after a value
	for i := 0; i < len(out); i++ {
		c, rest := out[i], out[i:]
		comment := 0
		switch {
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			continue
		case bytes.HasPrefix(rest, []byte("//")):
			line, _, _ := bytes.Cut(rest, []byte("\n"))
			comment = len(line)
		case bytes.HasPrefix(rest, []byte("/*")):
			inside, _, closed := bytes.Cut(rest[2:], []byte("*/"))
			if !closed {
				return nil, fmt.Errorf("%s: the comment is never closed", position(data, i))
			}
			comment = len(inside) + 4
		case c == '"':
			for i++; i < len(out) && out[i] != '"'; i++ {
				if out[i] == '\\' {
					i++
				}
			}
		case (c == '}' || c == ']') && comma >= 0:
			out[comma] = ' '
		}
		if comment > 0 {
			copy(rest, bytes.Repeat([]byte(" "), comment))
			i += comment - 1
			continue
		}
		if comma = -1; c == ',' && last != '{' && last != '[' {
			comma = i
		}
		last = c
	}

	// The decoder's own message quotes the text, which may be part of a secret.
	// The added space tells a bad last byte from an early end.
	syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(append(out, ' '), new(json.RawMessage)))
	if !bad {
		return out, nil
	}
	at := max(int(syntax.Offset)-1, 0)
	switch {
	case at >= len(data):
		return nil, fmt.Errorf("%s: the JSON ends too early", position(data, len(data)))
	case bytes.HasSuffix(data[:at], []byte(`\`)):
		return nil, fmt.Errorf(`%s: invalid JSON: write a backslash as \\`, position(data, at))
	}
	return nil, fmt.Errorf("%s: invalid JSON", position(data, at))
}

func position(data []byte, offset int) string {
	before := data[:offset]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
}

type member struct {
	key   string
	value json.RawMessage
}

// members lists an object in order and with its duplicates, or reports that
// data is no object.
func members(data []byte) (list []member, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return nil, false
	}
	for decoder.More() {
		var m member
		key, err := decoder.Token()
		if m.key, ok = key.(string); err != nil || !ok || decoder.Decode(&m.value) != nil {
			return nil, false
		}
		list = append(list, m)
	}
	return list, true
}
