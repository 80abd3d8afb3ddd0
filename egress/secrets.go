package egress

import (
	"fmt"
	"log/slog"

	"github.com/paddock-sandbox/paddock/internal/egress/template"
)

// Secrets are values by name. Packages fmt, log/slog and encoding/json show only the
// names, except that fmt calls no method of what it finds in an unexported field.
type Secrets map[string]string

func (s Secrets) redacted() map[string]string {
	shown := make(map[string]string, len(s))
	for name := range s {
		shown[name] = template.Redacted
	}
	return shown
}

// Format prints "<redacted>" for each value, under every verb.
func (s Secrets) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), s.redacted())
}

// LogValue has "<redacted>" for each value.
func (s Secrets) LogValue() slog.Value { return slog.AnyValue(s.redacted()) }

// MarshalJSON writes "<redacted>" for each value, so secrets cannot be stored this way.
func (s Secrets) MarshalJSON() ([]byte, error) { return encodeJSON(s.redacted()), nil }
