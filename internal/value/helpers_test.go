package value

import (
	"errors"
	"math"
	"math/big"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

type (
	object = map[string]any
	array  = []any
)

// rawLike is declared as package script declares its Value.
type rawLike Raw

func (rawLike) MarshalJSON() ([]byte, error) { return []byte(`"not spliced"`), nil }
func (*rawLike) UnmarshalJSON([]byte) error  { return errors.New("not extracted") }

type node struct {
	Name string `json:"name,omitempty"`
	Next *node  `json:"next,omitempty"`
	Kids []node `json:"kids,omitempty"`
}

// verified fails the test unless r passes Check with the given size.
func verified(t testing.TB, r Raw, size int, err error) Raw {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if checked, err := wire.Check(r.Bytes(), math.MaxInt); err != nil || checked != size {
		t.Fatalf("Check gives %d, %v; want %d", checked, err, size)
	}
	return r
}

func encode(t testing.TB, v any) Raw {
	t.Helper()
	r, size, err := Encode(v, 1<<26)
	return verified(t, r, size, err)
}

func parse(t testing.TB, text string) Raw {
	t.Helper()
	r, size, err := FromJSON([]byte(text), 1<<26)
	return verified(t, r, size, err)
}

func decode[T any](t testing.TB, r Raw) (v T) {
	t.Helper()
	if err := Decode(r, &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func message(err error) string {
	if err == nil {
		return "no error"
	}
	return err.Error()
}

func power(exponent uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), exponent) }

func nest(levels int, v any) any {
	for range levels {
		v = array{v}
	}
	return v
}

// laughs holds leaf 2^60 times.
func laughs(leaf any) any {
	for range 60 {
		leaf = array{leaf, leaf}
	}
	return leaf
}

// sparse is an array of n holes.
func sparse(n int) Raw {
	var w wire.Writer
	w.Tag(wire.Array)
	w.Count(n)
	w.Tag(wire.Holes)
	w.Count(n)
	return Trusted(w.Buf)
}
