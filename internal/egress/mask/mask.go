// Package mask overwrites secrets in what an upstream sends back. Each byte
// becomes an asterisk, so lengths and offsets stay right.
package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minDerived is the length below which an encoded form would match by chance.
const minDerived = 8

// Masker knows a set of secrets. It is immutable. A nil Masker knows none, and
// only String and Header may be called on it.
type Masker struct {
	forms   [][]byte
	longest int
}

// New returns a Masker, or nil if there are no secrets.
func New(secrets []string) *Masker {
	var all []string
	for _, secret := range secrets {
		if secret != "" {
			all = append(append(all, secret), slices.DeleteFunc(encodings(secret), func(s string) bool { return len(s) < minDerived })...)
		}
	}
	if all == nil {
		return nil
	}
	slices.Sort(all)
	m := &Masker{}
	for _, form := range slices.Compact(all) {
		m.forms, m.longest = append(m.forms, []byte(form)), max(m.longest, len(form))
	}
	return m
}

func encodings(secret string) []string {
	marshalled, _ := json.Marshal(secret) // a string cannot fail
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret)
	query := url.QueryEscape(secret)
	forms := []string{
		string(marshalled[1 : len(marshalled)-1]), quoted, strings.ReplaceAll(quoted, "/", `\/`),
		query, strings.ReplaceAll(query, "+", "%20"), strings.NewReplacer("+", "%20", "%2F", "/").Replace(query), url.PathEscape(secret),
		html.EscapeString(secret), hex.EncodeToString([]byte(secret)),
	}
	// Within longer text a secret has three base64 forms, by its offset. The
	// characters at either end, which its neighbours share, are left out.
	for offset := range 3 {
		padded := append(make([]byte, offset), secret...)
		first, end := (8*offset+5)/6, 8*len(padded)/6
		forms = append(forms, base64.StdEncoding.EncodeToString(padded)[first:end], base64.URLEncoding.EncodeToString(padded)[first:end])
	}
	return forms
}

// cover overwrites in out, which is as long as text, each secret in text.
func (m *Masker) cover(out, text []byte) {
	for _, form := range m.forms {
		for at, covered := 0, 0; ; at++ {
			i := bytes.Index(text[at:], form)
			if i < 0 {
				break
			}
			at += i
			for covered = max(covered, at); covered < at+len(form); covered++ {
				out[covered] = '*'
			}
		}
	}
}

// String returns s with its secrets overwritten.
func (m *Masker) String(s string) string {
	if m == nil || !slices.ContainsFunc(m.forms, func(form []byte) bool { return len(form) <= len(s) && bytes.Contains([]byte(s), form) }) {
		return s
	}
	out := []byte(s)
	m.cover(out, []byte(s))
	return string(out)
}

// Header overwrites the secrets in the values of h.
func (m *Masker) Header(h http.Header) {
	if m == nil {
		return
	}
	for _, values := range h {
		for i := range values {
			values[i] = m.String(values[i])
		}
	}
}
