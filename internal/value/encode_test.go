package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

type chattyError struct{ Secret string }

func (e chattyError) Error() string                { return e.Secret }
func (e chattyError) MarshalJSON() ([]byte, error) { return json.Marshal(e.Secret) }

type masked struct{ Secret string }

func (*masked) MarshalText() ([]byte, error) { return []byte("***"), nil }

func TestEncode(t *testing.T) {
	const hidden = `{"$type":"Error","name":"Error","message":"the host reported an error"}`
	loop := &node{}
	loop.Next = loop
	for _, c := range []struct {
		v    any
		want string
	}{
		{array{nil, true, false, (*int)(nil), []int(nil), map[int]int(nil)}, `[null,true,false,null,[],{}]`},
		{array{int8(-1), uint64(math.MaxUint64), int64(math.MinInt64), *power(70)}, `[-1,18446744073709551615,-9223372036854775808,1180591620717411303424]`},
		{array{float32(0.1), 1e21, 1e20, 1e-7, 1e-6, 1.5e-10}, `[0.1,1e+21,100000000000000000000,1e-7,0.000001,1.5e-10]`},
		{array{math.NaN(), math.Inf(-1)}, `[{"$type":"Number","value":"NaN"},{"$type":"Number","value":"-Infinity"}]`},
		{math.Copysign(0, -1), `{"$type":"Number","value":"-0"}`},
		{"<a>\"\\\n\x01/힣", `"<a>\"\\\n\u0001/힣"`},
		{"\xff\xed\xa0\x80 \xed\xa0\xbd\xed\xb8\x80", `"�\ud800 😀"`},
		{[]byte{1, 2}, `{"$type":"Uint8Array","base64":"AQI="}`},
		{array{[2]byte{1, 2}, []int32{3}, []float64{4}}, `[[1,2],[3],[4]]`},
		{time.Date(2020, 1, 2, 3, 4, 5, 6e6, time.FixedZone("", 3600)), `{"$type":"Date","value":"2020-01-02T02:04:05.006Z"}`},
		{time.UnixMilli(wire.MaxDate), `{"$type":"Date","value":"+275760-09-13T00:00:00.000Z"}`},
		{time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC), `{"$type":"Date","value":"-000001-01-01T00:00:00.000Z"}`},
		{js.InvalidDate{}, `{"$type":"Date","value":null}`},
		{array{json.Number("9007199254740993"), json.RawMessage(`{"b":1,"a":2}`), json.RawMessage(nil)}, `[9007199254740993,{"b":1,"a":2},null]`},
		{array{netip.IPv6Loopback(), masked{"x"}, map[netip.Addr]int{netip.IPv6Loopback(): 1}}, `["::1","***",{"::1":1}]`},
		{map[int]bool{10: true, 9: false}, `{"10":true,"9":false}`},
		{array{js.Hole{}, js.Hole{}, js.Undefined{}, Raw{}}, `[{"$type":"Holes","count":2},{"$type":"undefined"},{"$type":"undefined"}]`},
		{js.RegExp{Source: "a", Flags: "g"}, `{"$type":"RegExp","source":"a","flags":"g"}`},
		{js.Map{Entries: []js.Entry{{Key: 1, Value: &js.Set{Values: array{2}}}}}, `{"$type":"Map","entries":[[1,{"$type":"Set","values":[2]}]]}`},
		{js.Binary{Class: "Int16Array", Data: []byte{1, 0}}, `{"$type":"Int16Array","base64":"AQA="}`},
		{js.Errorf("no: %w", io.EOF), `{"$type":"Error","name":"Error","message":"no: EOF"}`},
		{&js.Error{Name: "E", Cause: io.EOF, Fields: object{"a": 1}}, `{"$type":"Error","name":"E","message":"","fields":{"a":1,"cause":` + hidden + `}}`},
		{chattyError{"secret"}, hidden},
		{fmt.Errorf("secret: %w", js.Errorf("x")), hidden},
		{struct{ A, B error }{A: io.EOF}, `{"A":` + hidden + `,"B":null}`},
		{object{"a b": array{loop}}, `{"a b":[{"next":{"$type":"Ref","path":"$[\"a b\"][0]"}}]}`},
		{array{1, rawLike(encode(t, loop)), new(rawLike(parse(t, "2")))}, `[1,{"next":{"$type":"Ref","path":"$[1]"}},2]`},
	} {
		if got := JSON(encode(t, c.v)); string(got) != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestIntegersBecomeBigIntsOnlyWhenUnsafe(t *testing.T) {
	got := decode[array](t, encode(t, []int64{wire.MaxSafeInteger, wire.MaxSafeInteger + 1}))
	if n, ok := got[1].(*big.Int); got[0] != float64(wire.MaxSafeInteger) || !ok || n.Cmp(power(53)) != 0 {
		t.Errorf("got %#v", got)
	}
}

func TestEncodeErrors(t *testing.T) {
	var self any
	self = &self
	for want, v := range map[string]any{
		`.a[0]["b c"]: the Go type func() has no JavaScript form`:            object{"a": array{object{"b c": func() {}}}},
		`.entries[0][1]: the Go type complex128 has no JavaScript form`:      js.Map{Entries: []js.Entry{{Value: 1i}}},
		`the Go type map[bool]int has no JavaScript form`:                    map[bool]int{},
		`the time is outside the range of a Date`:                            time.UnixMilli(wire.MaxDate + 1),
		`the integer is too large for a BigInt`:                              power(8 * wire.MaxBigIntBytes),
		`the json.Number "1x" is not a number`:                               json.Number("1x"),
		`.a: a hole can only be an element of a []any`:                       object{"a": js.Hole{}},
		`"Blob" is not a binary class`:                                       js.Binary{Class: "Blob"},
		`1 bytes are not a whole number of Int16Array elements`:              js.Binary{Class: "Int16Array", Data: []byte{1}},
		`two keys are both spelt "�"`:                                        object{"\xfe": 1, "\xff": 2},
		`a pointer leads only to itself`:                                     self,
		`[0]: invalid JSON at line 1, column 1: expected a value, found 'x'`: array{json.RawMessage("x")},
	} {
		if _, _, err := Encode(v, 1<<20); message(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEncodeDepth(t *testing.T) {
	deepest := encode(t, nest(wire.MaxDepth, nil))
	ends := strings.Repeat("[0]", pathEnds)
	if _, _, err := Encode(nest(wire.MaxDepth+1, nil), 1<<20); message(err) != ends+"…"+ends+": nested more than 1000 levels deep" {
		t.Errorf("got %v", err)
	}
	for i, v := range []any{array{deepest}, array{json.RawMessage(JSON(deepest))}, nest(wire.MaxDepth, io.EOF)} {
		if _, _, err := Encode(v, 1<<20); !strings.Contains(message(err), "levels deep") {
			t.Errorf("%d: got %v", i, err)
		}
	}
}

func TestEncodeStopsAtTheLimit(t *testing.T) {
	for i, v := range []any{make([]struct{}, math.MaxInt32), strings.Repeat("x", 100), make([]byte, 100), encode(t, rows(9)), json.RawMessage(JSON(encode(t, rows(9))))} {
		if _, _, err := Encode(v, 100); !errors.Is(err, wire.ErrTooLarge) {
			t.Errorf("%d: got %v", i, err)
		}
	}
}

func TestEncodeIdentity(t *testing.T) {
	type outer struct{ First node }
	o, s, m := &outer{}, []int{1, 2}, object{}
	for i, c := range []struct {
		a, b any
		same bool
	}{
		{o, o, true}, {s, s, true}, {m, m, true}, {&s, s, true},
		{o, &o.First, false}, {s, s[:1], false}, {&struct{}{}, &struct{}{}, false}, {[]int{}, []int{}, false},
		{new(any(1)), nil, false},
	} {
		shared := bytes.ContainsFunc(encode(t, array{c.a, c.b}).Bytes(), func(r rune) bool { return r >= wire.Shared })
		if shared != c.same {
			t.Errorf("%d: shared = %v", i, shared)
		}
	}
	one := new(any(1))
	if got := JSON(encode(t, array{one, one, s, &s, &s})); string(got) != `[1,1,[1,2],[1,2],[1,2]]` {
		t.Errorf("got %s", got)
	}
}

func TestRepeatedKeysAreBorrowed(t *testing.T) {
	for i, r := range []Raw{
		encode(t, rows(3)),
		encode(t, []node{{Name: "a"}, {}, {Name: "b"}}),
		encode(t, []object{{"name": 1}, {"name": 2}}),
		parse(t, `[{"name":1},{"name":2}]`),
	} {
		if n := bytes.Count(r.Bytes(), []byte("name")); n != 1 {
			t.Errorf("%d: the key is written %d times", i, n)
		}
	}
}

type row struct {
	ID     int     `json:"id"`
	Name   string  `json:"name"`
	Email  string  `json:"email"`
	Active bool    `json:"active"`
	Score  float64 `json:"score"`
}

func rows(n int) []row {
	all := make([]row, n)
	for i := range all {
		all[i] = row{i, fmt.Sprint("User ", i), fmt.Sprint("user", i, "@example.com"), i%2 == 0, float64(i) / 3}
	}
	return all
}

func BenchmarkRows(b *testing.B) {
	all := rows(1000)
	r := encode(b, all)
	text := JSON(r)
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"Encode", func() error { _, _, err := Encode(all, 1<<20); return err }},
		{"Check", func() error { _, err := wire.Check(r.Bytes(), 1<<20); return err }},
		{"Decode", func() error { return Decode(r, new([]row)) }},
		{"DecodeAny", func() error { return Decode(r, new(any)) }},
		{"PlainJSON", func() error { _, err := PlainJSON(r); return err }},
		{"FromJSON", func() error { _, _, err := FromJSON(text, 1<<20); return err }},
		{"StandardMarshal", func() error { _, err := json.Marshal(all); return err }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
