package script

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
	"github.com/paddock-sandbox/paddock/internal/seal"
)

// ContinuationConfig lets runs pause. Every process that should resume a
// continuation needs one of its keys, its Audience and its Store.
type ContinuationConfig struct {
	// Keys are secrets of at least 32 random bytes. The first seals, and all
	// open: to rotate, add a new key last everywhere, then move it first, and keep
	// the old one for a TTL.
	// Without keys, a run that is interrupted fails.
	Keys [][]byte
	// Audience names the application, in at most 1,024 bytes. A continuation
	// resumes only for the same one.
	Audience string
	// TTL is how long a continuation lasts from its pause. The default is 7 days.
	TTL time.Duration
	// MaxBytes bounds a continuation, compressed. The default is 32 MiB.
	MaxBytes int
	// Store makes continuations single-use, and their tokens short. Without one a
	// token holds the whole run, and can be resumed any number of times.
	Store Store
	// Lease is how long a resume of a stored continuation may be silent before
	// another can take its place. The default is 5 s, and the most an hour.
	Lease time.Duration
}

const (
	tokenPrefix  = "pdk1."
	tokenPurpose = "continuation token"
	maxLease     = time.Hour
)

var tokenEncoding = base64.RawURLEncoding.Strict()

// vault seals and opens continuations.
type vault struct {
	ContinuationConfig
	keys *seal.Keyring
}

// newVault returns nil if there are no keys.
func newVault(c ContinuationConfig) (*vault, error) {
	if c.TTL < 0 || c.MaxBytes < 0 || c.Lease < 0 || c.Lease > maxLease || len(c.Audience) > maxScope {
		return nil, errors.New("TTL, MaxBytes, Lease or Audience is out of range")
	}
	if len(c.Keys) == 0 {
		if c.Store != nil {
			return nil, errors.New("a Store needs Keys")
		}
		return nil, nil
	}
	keys, err := seal.NewKeyring(c.Keys)
	c.Keys, c.TTL, c.MaxBytes = nil, cmp.Or(c.TTL, 7*24*time.Hour), cmp.Or(c.MaxBytes, 32<<20)
	c.Lease = max(cmp.Or(c.Lease, 5*time.Second), time.Millisecond)
	return &vault{c, keys}, err
}

func (v *vault) seal(entries []ledger.Entry, purpose string) ([]byte, error) {
	return v.keys.Seal(ledger.Encode(entries), purpose)
}

func (v *vault) open(sealed []byte, purpose string) ([]ledger.Entry, error) {
	plain, err := v.keys.Open(sealed, purpose)
	if err != nil {
		return nil, err
	}
	return ledger.Decode(plain)
}

// ticket is what a token says: where a run's entries are, or the entries themselves.
type ticket struct {
	expires time.Time
	id      string
	entries []ledger.Entry
}

func (v *vault) token(t ticket, scope string) (string, error) {
	entries := []ledger.Entry{
		{Kind: ledger.Audience, Name: v.Audience}, {Kind: ledger.Scope, Name: scope},
		{Kind: ledger.Expiry, Number: t.expires.UnixMilli()}, {Kind: ledger.Stored, Name: t.id},
	}
	sealed, err := v.seal(append(entries, t.entries...), tokenPurpose)
	if err != nil {
		return "", err
	}
	token := tokenPrefix + tokenEncoding.EncodeToString(sealed)
	return token, v.fits(len(token))
}

func (v *vault) fits(size int) error {
	if size > v.MaxBytes {
		return fmt.Errorf("it has %d bytes, and the limit is %d", size, v.MaxBytes)
	}
	return nil
}

func (v *vault) ticket(token, scope string) (ticket, error) {
	if err := v.fits(len(token)); err != nil {
		return ticket{}, err
	}
	text, ok := strings.CutPrefix(strings.TrimSpace(token), tokenPrefix)
	if !ok {
		return ticket{}, errors.New("it is not a token of this release of Paddock or an earlier one")
	}
	sealed, err := tokenEncoding.DecodeString(text)
	if err != nil {
		return ticket{}, seal.ErrDamaged
	}
	e, err := v.open(sealed, tokenPurpose)
	switch {
	case err != nil:
		return ticket{}, err
	case len(e) < 4 || e[0].Kind != ledger.Audience || e[1].Kind != ledger.Scope || e[2].Kind != ledger.Expiry || e[3].Kind != ledger.Stored:
		return ticket{}, ledger.ErrMalformed
	case e[0].Name != v.Audience:
		return ticket{}, errors.New("it was made for another audience")
	case e[1].Name != scope:
		return ticket{}, errors.New("it was made for another scope")
	}
	t := ticket{time.UnixMilli(e[2].Number), e[3].Name, e[4:]}
	if !time.Now().Before(t.expires) {
		return ticket{}, fmt.Errorf("it expired at %s", t.expires.UTC().Format(time.RFC3339))
	}
	if t.id != "" && v.Store == nil {
		return ticket{}, errors.New("it is kept in a store, and none is configured")
	}
	return t, nil
}
