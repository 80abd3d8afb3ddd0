package egress

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/egress/mask"
)

const (
	// minLiteral is the length from which a literal value is taken for a credential.
	minLiteral = 8
	// maxRetired bounds the credentials of earlier policies and secrets that are still masked.
	maxRetired = 256
	maxMaskers = 256
)

// state is a policy with its secrets filled in. It is replaced whole.
type state struct {
	*spec
	policy      Policy // as it was set: spec is deny-all in an offline gateway
	ceiling     *spec  // nil if there is none
	secrets     Secrets
	values      map[*rule][]string // of each rule's headers
	credentials []credential       // this policy's, then earlier ones

	mu      sync.Mutex
	maskers map[answerer]*mask.Masker
}

// credential is a text to mask in the replies of the hosts that may have been sent it.
// To mask it elsewhere would let a server of the sandbox's choosing test guesses.
type credential struct {
	hosts hostname.Pattern
	text  string
	// bounds are the domains of the secrets in it, and boundsKey tells such lists apart.
	bounds    []hostname.Set
	boundsKey string
}

func (c credential) masks(a answerer) bool {
	return c.hosts.MatchName(a.host) &&
		!slices.ContainsFunc(c.bounds, func(set hostname.Set) bool { return !set.Has(a.server, 0) || !set.Has(a.site, 0) })
}

func newState(p Policy, secrets Secrets, previous *state) (*state, error) {
	s := &state{spec: p.get(), ceiling: previous.ceiling, secrets: secrets, values: map[*rule][]string{}}
	seen, binder := map[[3]string]bool{}, binder{secrets, map[string]hostname.Set{}}
	add := func(c credential) {
		if key := [3]string{c.hosts.String(), c.text, c.boundsKey}; !seen[key] {
			s.credentials, seen[key] = append(s.credentials, c), true
		}
	}
	for _, d := range s.allow {
		for _, r := range d.rules {
			for _, h := range r.headers {
				value, sensitive, err := h.value.Expand(secrets.value)
				var bounds []hostname.Set
				if err == nil {
					bounds, err = binder.check(d, r, slices.Compact(slices.Sorted(slices.Values(h.value.Secrets()))))
				}
				if err != nil {
					return nil, fmt.Errorf("%s: header %s: %w", r.place, h.name, err)
				}
				if s.values[r] = append(s.values[r], value); h.literalCredential() {
					sensitive = literalParts(value)
				}
				boundsKey := fmt.Sprint(bounds)
				for _, text := range sensitive {
					add(credential{d.pattern, text, bounds, boundsKey})
				}
			}
		}
	}
	for i, most := 0, len(s.credentials)+maxRetired; i < len(previous.credentials) && len(s.credentials) < most; i++ {
		add(previous.credentials[i])
	}
	return s, nil
}

// literalCredential guesses from the header's name. Other literal values, such as
// application/json, occur in replies for good reason.
func (h header) literalCredential() bool {
	name := strings.ToLower(h.name)
	return h.value.Secrets() == nil && len(h.text) >= minLiteral &&
		slices.ContainsFunc([]string{"auth", "key", "token", "secret", "pass", "cookie", "credential", "session"},
			func(word string) bool { return strings.Contains(name, word) })
}

// literalParts returns a value without its scheme, and the user and password of a Basic one.
func literalParts(value string) []string {
	value = strings.TrimSpace(value)
	scheme, rest, _ := strings.Cut(value, " ")
	if rest = strings.TrimSpace(rest); len(rest) < minLiteral || strings.Contains(scheme, "=") {
		return []string{value}
	}
	parts := []string{rest}
	if pair, err := base64.StdEncoding.DecodeString(rest); err == nil && strings.EqualFold(scheme, "Basic") {
		user, password, _ := strings.Cut(string(pair), ":")
		if password == "" {
			password = user // a key given as the user
		}
		if len(password) >= minLiteral {
			parts = append(parts, password)
		}
	}
	return parts
}

// masker returns what masks the replies of a, or nil if it was never given a credential.
func (s *state) masker(a answerer) *mask.Masker {
	if s.credentials == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m, ok := s.maskers[a]
	if !ok {
		var texts []string
		for _, c := range s.credentials {
			if c.masks(a) {
				texts = append(texts, c.text)
			}
		}
		if s.maskers == nil || len(s.maskers) >= maxMaskers {
			s.maskers = map[answerer]*mask.Masker{}
		}
		m = mask.New(texts)
		s.maskers[a] = m
	}
	return m
}
