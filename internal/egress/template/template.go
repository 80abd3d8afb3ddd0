// Package template reads header values that refer to secrets: ${secret:NAME} is
// a secret, ${base64:TEXT} encodes text that may hold such references, and $${
// is a literal ${. No error quotes a value.
package template

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Redacted stands for literal text in a policy's read-back.
const Redacted = "<redacted>"

// Template is a header value.
type Template []part

// part has one field set.
type part struct {
	literal, secret string
	encoded         Template
}

// Parse reads a header value.
func Parse(text string) (Template, error) {
	if strings.Contains(text, Redacted) {
		return nil, errors.New("this is a policy's read-back, in which the value is " + Redacted + "; put the value back")
	}
	if !httpguts.ValidHeaderFieldValue(text) {
		return nil, errors.New("a header value cannot hold a line end or another control character")
	}
	t, _, err := parse(text, false)
	return t, err
}

func parse(text string, inner bool) (t Template, rest string, err error) {
	var literal strings.Builder
	flush := func() {
		if literal.Len() > 0 {
			t = append(t, part{literal: literal.String()})
			literal.Reset()
		}
	}
	for text != "" {
		switch {
		case strings.HasPrefix(text, "$${"):
			literal.WriteString("${")
			text = text[3:]
		case strings.HasPrefix(text, "${secret:"):
			name, after, closed := strings.Cut(text[len("${secret:"):], "}")
			if !closed || !ValidName(name) {
				return nil, "", errors.New("expected ${secret:NAME}, with only letters, digits and _ in NAME")
			}
			flush()
			t, text = append(t, part{secret: name}), after
		case strings.HasPrefix(text, "${base64:") && !inner:
			var encoded Template
			if encoded, text, err = parse(text[len("${base64:"):], true); err != nil {
				return nil, "", err
			}
			flush()
			t = append(t, part{encoded: encoded})
		case strings.HasPrefix(text, "${"):
			return nil, "", errors.New("expected ${secret:NAME} or ${base64:TEXT}; write $${ for a literal ${")
		case inner && text[0] == '}':
			flush()
			return t, text[1:], nil
		default:
			literal.WriteByte(text[0])
			text = text[1:]
		}
	}
	if inner {
		return nil, "", errors.New("${base64: is not closed")
	}
	flush()
	return t, "", nil
}

// ValidName reports whether a reference can name a secret so.
func ValidName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	})
}

// Secrets returns the names that t refers to.
func (t Template) Secrets() (names []string) {
	for _, p := range t {
		if p.secret != "" {
			names = append(names, p.secret)
		}
		names = append(names, p.encoded.Secrets()...)
	}
	return names
}

// Expand returns the value, and the texts in it that would give a secret away.
func (t Template) Expand(secrets func(name string) (string, bool)) (value string, sensitive []string, err error) {
	return t.expand(secrets, false)
}

func (t Template) expand(secrets func(name string) (string, bool), inner bool) (value string, sensitive []string, err error) {
	for _, p := range t {
		switch secret, given := secrets(p.secret); {
		case p.encoded != nil:
			text, within, err := p.encoded.expand(secrets, true)
			if err != nil {
				return "", nil, err
			}
			text = base64.StdEncoding.EncodeToString([]byte(text))
			if value += text; within != nil {
				sensitive = append(append(sensitive, within...), text)
			}
		case p.secret == "":
			value += p.literal
		case !given:
			return "", nil, fmt.Errorf("the secret %s was not given", p.secret)
		case strings.TrimSpace(secret) == "":
			return "", nil, fmt.Errorf("the secret %s is empty", p.secret)
		case !inner && !httpguts.ValidHeaderFieldValue(secret):
			return "", nil, fmt.Errorf("the secret %s holds a line end or another control character", p.secret)
		default:
			value, sensitive = value+secret, append(sensitive, strings.TrimSpace(secret))
		}
	}
	return value, sensitive, nil
}

// Redact returns t with its references, and with no literal text but the name
// of a well-known scheme before one.
func (t Template) Redact() (text string) {
	if t.Secrets() == nil {
		return Redacted
	}
	for _, p := range t {
		switch scheme := strings.ToLower(p.literal); {
		case p.encoded != nil:
			text += "${base64:" + p.encoded.Redact() + "}"
		case p.secret != "":
			text += "${secret:" + p.secret + "}"
		case scheme == "bearer " || scheme == "basic " || scheme == "token ":
			text += p.literal
		default:
			text += Redacted
		}
	}
	return text
}
