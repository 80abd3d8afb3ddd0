package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

// A generator makes graphs of the types that decoding into an interface gives.
type generator struct {
	*rand.Rand
	made array // what later values may refer to
}

func graph(seed int64) any {
	g := generator{Rand: rand.New(rand.NewSource(seed)), made: array{object{}}}
	return g.container(4)
}

func (g *generator) text() string {
	return []string{"", "name", "next", "kids", "b c", "é😀", "\xed\xa0\x80", "\"\n"}[g.Intn(8)]
}

func (g *generator) value(depth int) any {
	switch n := g.Intn(10); {
	case n < 4 && depth > 0:
		return g.container(depth - 1)
	case n == 4:
		return g.made[g.Intn(len(g.made))]
	}
	kind := wire.Kind(g.Intn(int(wire.NumKinds)))
	leaves := array{
		nil, true, false, js.Undefined{}, float64(g.Intn(1000) - 500), g.NormFloat64(), math.NaN(), math.Copysign(0, -1),
		g.text(), big.NewInt(g.Int63() - 1<<62), js.InvalidDate{}, js.RegExp{Source: g.text(), Flags: "g"},
		time.Unix(g.Int63n(1e12)-5e11, g.Int63n(1e9)).In(time.FixedZone("", 900*(g.Intn(9)-4))),
		typed(kind.String(), make([]byte, kind.Width()*g.Intn(3))...),
	}
	return leaves[g.Intn(len(leaves))]
}

func (g *generator) container(depth int) any {
	n := g.Intn(5)
	list, props := make(array, n, n+1), object{}
	m := &js.Map{Entries: make([]js.Entry, n)}
	choice := g.Intn(5)
	v := array{list, props, m, &js.Set{Values: list}, &js.Error{Name: "E", Message: g.text(), Fields: props}}[choice]
	g.made = append(g.made, v)
	for i := range n {
		part := g.value(depth)
		list[i], props[g.text()], m.Entries[i] = part, part, js.Entry{Key: g.value(0), Value: part}
		if choice == 0 && g.Intn(4) == 0 {
			list[i] = js.Hole{}
		}
	}
	return v
}

func TestGraphsRoundTrip(t *testing.T) {
	for seed := range int64(1500) {
		v := graph(seed)
		r, size, err := Encode(v, math.MaxInt)
		verified(t, r, size, err)
		if _, _, err := Encode(v, size-1); !errors.Is(err, wire.ErrTooLarge) {
			t.Fatalf("seed %d: under the limit: %v", seed, err)
		}
		spliced := encode(t, array{make([]byte, 200), r})
		for name, again := range map[string]any{
			"repeated":  v,
			"decoded":   decode[any](t, r),
			"raw":       r,
			"extracted": decode[[]rawLike](t, spliced)[1],
			"spliced":   decode[array](t, spliced)[1],
		} {
			if got, _, err := Encode(again, size); err != nil || !bytes.Equal(got.Bytes(), r.Bytes()) {
				t.Fatalf("seed %d, %s: got %s, %v\nwant %s", seed, name, JSON(got), err, JSON(r))
			}
		}
		if plain, err := PlainJSON(r); err == nil && !json.Valid(plain) {
			t.Fatalf("seed %d: invalid plain JSON: %s", seed, plain)
		}
		if shown := JSON(r); !json.Valid(shown) {
			t.Fatalf("seed %d: invalid JSON: %s", seed, shown)
		}
	}
}

func TestExtractedPartsStandAlone(t *testing.T) {
	for seed := range int64(500) {
		g := generator{Rand: rand.New(rand.NewSource(seed)), made: array{object{}}}
		parts := make(array, 4)
		g.made = append(g.made, parts)
		for i := range parts {
			parts[i] = g.value(3)
		}
		for i, part := range decode[[]Raw](t, encode(t, parts)) {
			if _, err := wire.Check(part.Bytes(), math.MaxInt); err != nil {
				t.Fatalf("seed %d, part %d: %v", seed, i, err)
			}
			got, want := encode(t, decode[any](t, part)), encode(t, parts[i])
			if !bytes.Equal(got.Bytes(), want.Bytes()) {
				t.Fatalf("seed %d, part %d: got %s\nwant %s", seed, i, JSON(got), JSON(want))
			}
		}
	}
}

type (
	Left struct {
		Tie, Shadowed, Deep int8
		Loser               int8
	}
	Right struct {
		Tie    int8
		Winner int8 `json:"Loser"`
		Only   bool `json:",omitempty"`
	}
	Named struct{ A uint16 }
	even  int8

	tagged struct {
		Left
		*Right
		Named    `json:"named"`
		Shadowed string
		Skipped  int8             `json:"-"`
		Empty    []int16          `json:"empty,omitempty"`
		Zero     even             `json:"zero,omitzero"`
		Pointer  *Named           `json:"a b,omitzero"`
		Count    int64            `json:",string"`
		Ratio    *float32         `json:",string"`
		Text     string           `json:",string"`
		Small    float32          `json:"$small"`
		Table    map[int8][2]bool `json:",omitempty"`
		Bytes    []byte           `json:",omitempty"`
	}
)

func (e even) IsZero() bool { return e%2 == 0 }

func TestStructsAgreeWithEncodingJSON(t *testing.T) {
	agrees := func(v tagged) bool {
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		var want tagged
		if err := json.Unmarshal(text, &want); err != nil {
			t.Fatal(err)
		}
		got, err := PlainJSON(encode(t, v))
		return err == nil && bytes.Equal(got, JSON(parse(t, string(text)))) &&
			reflect.DeepEqual(decode[tagged](t, encode(t, v)), want)
	}
	if err := quick.Check(agrees, &quick.Config{MaxCount: 300, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestUnexportedEmbedding(t *testing.T) {
	type inner struct{ A int }
	type other struct{ B int }
	type behind struct{ C int }
	type outer struct {
		inner
		other `json:"o"`
		*behind
	}
	r := encode(t, outer{inner{1}, other{2}, nil})
	if got := decode[outer](t, r); string(JSON(r)) != `{"A":1,"o":{"B":2}}` || got != (outer{inner{1}, other{2}, nil}) {
		t.Errorf("got %s and %v", JSON(r), got)
	}
	if err := Decode(parse(t, `{"C":1}`), new(outer)); message(err) != ".C: cannot store this value in the Go type *value.behind" {
		t.Errorf("got %v", err)
	}
}
