package egress

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/egress/template"
)

// Secrets are the values of ${secret:NAME}, by name.
type Secrets map[string]Secret

// Secret is a value, and the bounds on its use. Packages fmt, log/slog and encoding/json
// do not show the value, except that fmt calls no method of what it finds in an
// unexported field.
type Secret struct {
	Value string
	// Domains, unless nil, are patterns as in a policy. A policy that could send the
	// secret to any other host, or without TLS, is an error.
	Domains []string
	// Ask makes a rule that uses the secret an error unless it has "ask".
	Ask bool
}

type shownSecret struct {
	Value   string   `json:"value"`
	Domains []string `json:"domains,omitzero"`
	Ask     bool     `json:"ask,omitempty"`
}

func (s Secret) redacted() shownSecret { return shownSecret{template.Redacted, s.Domains, s.Ask} }

// Format prints "<redacted>" for the value, under every verb.
func (s Secret) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), s.redacted())
}

// LogValue has "<redacted>" for the value.
func (s Secret) LogValue() slog.Value { return slog.AnyValue(s.redacted()) }

// MarshalJSON writes "<redacted>" for the value, so a secret cannot be stored this way.
func (s Secret) MarshalJSON() ([]byte, error) { return encodeJSON(s.redacted()), nil }

func (s Secrets) clone() Secrets {
	own := make(Secrets, len(s))
	for name, secret := range s {
		secret.Domains = slices.Clone(secret.Domains)
		own[name] = secret
	}
	return own
}

func (s Secrets) value(name string) (string, bool) {
	secret, ok := s[name]
	return secret.Value, ok
}
