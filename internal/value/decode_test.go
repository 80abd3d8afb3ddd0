package value

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

func typed(class string, data ...byte) js.Binary { return js.Binary{Class: class, Data: data} }

func pairs(kv ...any) *js.Map {
	m := &js.Map{}
	for i := 0; i < len(kv); i += 2 {
		m.Entries = append(m.Entries, js.Entry{Key: kv[i], Value: kv[i+1]})
	}
	return m
}

func TestDecode(t *testing.T) {
	when := time.Date(1960, 1, 2, 3, 4, 5, 123456789, time.UTC)
	zoned := when.In(time.FixedZone("", -5400))
	generic := array{
		1.5, "s", true, nil, js.Undefined{}, js.Hole{}, power(70), when, zoned, js.InvalidDate{}, object{"u": js.Undefined{}},
		pairs(1.0, 2.0), &js.Set{Values: array{"a"}}, js.RegExp{Source: "a"}, []byte{1}, typed("DataView", 1),
		&js.Error{Name: "E", Cause: "c", Fields: object{"errors": array{}}}, &js.Error{Name: "E", Fields: object{"cause": nil}},
	}
	for i, c := range []struct{ in, want any }{
		{generic, generic},
		{array{-128, big.NewInt(127), math.Copysign(0, -1), nil, js.Hole{}}, []int8{-128, 127, 0, 0, 0}},
		{uint64(math.MaxUint64), uint64(math.MaxUint64)},
		{power(70), 0x1p70},
		{float32(math.MaxFloat32), float32(math.MaxFloat32)},
		{array{5, power(70), nil}, []*big.Int{big.NewInt(5), power(70), nil}},
		{array{nil}, []big.Int{{}}},
		{array{1e21, power(64), "1.50"}, []json.Number{"1e+21", "18446744073709551616", "1.50"}},
		{array{when, "1960-01-02T03:04:05.123456789Z", nil}, []time.Time{when, when, {}}},
		{array{typed("ArrayBuffer", 1), typed("Int8Array", 255), array{3}, "BA==", nil}, [][]byte{{1}, {255}, {3}, {4}, nil}},
		{[]byte{1, 2}, [2]byte{1, 2}},
		{array{typed("Int8Array", 255), typed("Int16Array", 254, 255), typed("Uint32Array", 0, 0, 0, 128), typed("BigInt64Array", 1, 0, 0, 0, 0, 0, 0, 128)},
			[][]int64{{-1}, {-2}, {1 << 31}, {math.MinInt64 + 1}}},
		{array{typed("Float16Array", 0, 0xbe, 1, 0, 0, 0x7c), typed("Float32Array", 0, 0, 0xc0, 0x3f)}, [][]float64{{-1.5, 0x1p-24, math.Inf(1)}, {1.5}}},
		{js.Set{Values: array{"a"}}, []string{"a"}},
		{pairs(1, "a"), map[int]string{1: "a"}},
		{pairs(true, 1), map[any]any{true: 1.0}},
		{object{"-1": 1, "2": js.Undefined{}}, map[int]int{-1: 1}},
		{object{"::1": "::1"}, map[netip.Addr]netip.Addr{netip.IPv6Loopback(): netip.IPv6Loopback()}},
		{object{"NAME": "a", "next": object{"kids": nil}, "other": array{pairs(1, 2)}}, node{Name: "a", Next: &node{}}},
		{object{"ab": 1, "AB": 2, "U": js.Undefined{}}, struct{ Ab, AB, U any }{1.0, 2.0, nil}},
		{array{object{"d": when, "u": js.Undefined{}}, nil}, []json.RawMessage{[]byte(`{"d":"1960-01-02T03:04:05.123Z"}`), []byte("null")}},
		{array{js.Errorf("m"), js.Undefined{}}, []error{&js.Error{Name: "Error", Message: "m"}, nil}},
		{pairs("a", "b"), *pairs("a", "b")},
		{[]byte{1}, typed("Uint8Array", 1)},
		{array{nil, array{1}}, []rawLike{rawLike(encode(t, nil)), rawLike(encode(t, array{1}))}},
	} {
		got := reflect.New(reflect.TypeOf(c.want))
		if err := Decode(encode(t, c.in), got.Interface()); err != nil || !reflect.DeepEqual(got.Elem().Interface(), c.want) {
			t.Errorf("%d: got %#v, %v; want %#v", i, got.Elem(), err, c.want)
		}
	}
}

func TestDecodeErrors(t *testing.T) {
	kids := array{nil}
	kids[0] = object{"kids": kids}
	for _, c := range []struct {
		in, dst any
		want    string
	}{
		{1, 0, "the destination must be a non-nil pointer, not int"},
		{1.5, new(int), "expected an integer, got the number 1.5"},
		{math.NaN(), new(big.Int), "expected an integer, got the number NaN"},
		{128, new(int8), "expected an integer from -128 to 127, got the number 128"},
		{-1, new(uint16), "expected an integer from 0 to 65535, got the number -1"},
		{power(63), new(int64), "expected an integer from -9223372036854775808 to 9223372036854775807, got the BigInt 9223372036854775808n"},
		{0x1p53, new(int64), "the number 9007199254740992 is too large to be an exact integer; pass a BigInt"},
		{int64(1<<53 + 1), new(float64), "expected a number, got the BigInt 9007199254740993n, which would be rounded"},
		{1e39, new(float32), "expected a number within ±3.4e38, got the number 1e+39"},
		{strings.Repeat("é", 99), new(bool), `expected a boolean, got the string "` + strings.Repeat("é", 20) + `…"`},
		{js.InvalidDate{}, new(time.Time), "expected a Date or an RFC 3339 string, got an invalid Date"},
		{"!", new([]byte), `expected a Uint8Array, an array of bytes or a base64 string, got the string "!"`},
		{typed("ArrayBuffer"), new([]int), "expected an array, got an ArrayBuffer"},
		{typed("Int16Array", 0, 1), new([]byte), "[0]: expected an integer from 0 to 255, got the number 256"},
		{array{1}, new([2]int), "expected 2 elements, got 1"},
		{object{"x": 1}, new(map[uint8]int), ".x: expected the key to be an integer from 0 to 255"},
		{pairs(array{}, 1), new(map[any]int), ".entries[0][0]: this kind of value cannot be a key here"},
		{pairs(nil, 1), new(map[int]int), ".entries[0][0]: expected an integer, got null"},
		{array{}, new(*js.Set), "expected a Set, got an array"},
		{1, new(chan int), "cannot store this value in the Go type chan int"},
		{object{"a": math.Inf(1)}, new(json.RawMessage), ".a: the number Infinity has no JSON form"},
		{kids, new([]node), "[0].kids[0].kids: the value contains itself, which is not supported here"},
	} {
		if err := Decode(encode(t, c.in), c.dst); message(err) != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestDecodeKeepsPointerIdentity(t *testing.T) {
	loop := &node{Next: &node{}}
	loop.Next.Next = loop
	var root node
	if err := Decode(encode(t, loop), &root); err != nil || root.Next.Next != &root {
		t.Errorf("the cycle misses the destination: %v", err)
	}
	if got := decode[[]*node](t, encode(t, array{loop, loop.Next})); got[0].Next != got[1] || got[1].Next != got[0] {
		t.Error("the pointers differ")
	}
}

func TestExtractedRawKeepsItsCycle(t *testing.T) {
	parent := object{"a": object{"up": 1}}
	parent["child"] = object{"up": parent}
	got := decode[struct{ Child Raw }](t, encode(t, parent)).Child
	const want = `{"up":{"a":{"up":1},"child":{"$type":"Ref","path":"$"}}}`
	if got := JSON(encode(t, got)); string(got) != want {
		t.Errorf("got %s", got)
	}
}

type refusing string

func (r *refusing) UnmarshalText(text []byte) error {
	if string(text) == "public" {
		return js.Errorf("try again")
	}
	return errors.New("secret")
}

func TestDecodeArgs(t *testing.T) {
	type order struct {
		Items []struct {
			Qty int `json:"qty"`
		} `json:"items"`
	}
	undefined := js.Undefined{}
	item := func(k string, v any) array { return array{object{"items": array{object{k: v}}}} }
	for _, c := range []struct {
		fn   any
		args any
		want string // the arguments as JSON, or the error
	}{
		{func(int, string) {}, array{1, "a", undefined, js.Hole{}, undefined}, `[1,"a"]`},
		{func(*int, any, rawLike, error) {}, array{}, `[null,null,{"$type":"undefined"},null]`},
		{func(*int, any, rawLike) {}, array{undefined, undefined, nil}, `[null,{"$type":"undefined"},null]`},
		{func(string, ...int) {}, array{"a", 1, 2}, `["a",[1,2]]`},
		{func(*int, ...int) {}, array{}, `[null,[]]`},
		{func(order) {}, item("typo", undefined), `[{"items":[{"qty":0}]}]`},
		{func() {}, sparse(math.MaxInt32), `[]`},
		{func() {}, 1, "expected an array of arguments, got the number 1"},
		{func(int, int) {}, array{1}, "argument 2: expected an integer, got nothing"},
		{func(string) {}, array{undefined}, "argument 1: expected a string, got undefined"},
		{func(order) {}, array{nil}, "argument 1: expected an object, got null"},
		{func(int) {}, array{1, js.Hole{}, nil}, "argument 3: too many arguments: the function takes 1"},
		{func(string, ...int) {}, array{"a", 1, nil}, "argument 3: expected an integer, got null"},
		{func([]int) {}, array{array{1, js.Hole{}}}, "argument 1[1]: expected an integer, got a hole"},
		{func(order) {}, item("qty", "x"), `argument 1.items[0].qty: expected an integer, got the string "x"`},
		{func(order) {}, item("qty", nil), `argument 1.items[0].qty: expected an integer, got null`},
		{func(order) {}, item("qyt", 1), `argument 1.items[0].qyt: unknown property; did you mean "qty"?`},
		{func(order) {}, item("price", 1), `argument 1.items[0].price: unknown property; expected one of qty`},
		{func(refusing) {}, array{"x"}, `argument 1: the string "x" is not valid here`},
		{func(refusing) {}, array{"public"}, `argument 1: the string "public" is not valid here: try again`},
		{func(chan int) {}, array{1}, "argument 1: the host cannot accept this value here"},
	} {
		fn := reflect.TypeOf(c.fn)
		var dst []reflect.Value
		for in := range fn.Ins() {
			dst = append(dst, reflect.New(in).Elem())
		}
		err := DecodeArgs(encode(t, c.args), dst, fn.IsVariadic())
		got := message(err)
		if err == nil {
			var values array
			for _, v := range dst {
				values = append(values, v.Interface())
			}
			got = string(JSON(encode(t, values)))
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", fn, got, c.want)
		}
	}
}

type tree []tree

func repeat(v any, n int) array {
	all := make(array, n)
	for i := range all {
		all[i] = v
	}
	return all
}

// chain is shallow, but its last element nests deeply through references.
func chain() array {
	links := array{array{}}
	for i := range wire.MaxDepth + 1 {
		links = append(links, array{links[i]})
	}
	return links
}

func TestDecodeBudget(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct{ in, dst any }{
		"laughs":         {laughs(nil), new(tree)},
		"laughs as JSON": {laughs(nil), new(json.RawMessage)},
		"holes":          {sparse(math.MaxInt32), new(any)},
		"typed holes":    {sparse(math.MaxInt32), new([]struct{})},
		"wide elements":  {repeat(nil, 1000), new([][1 << 20]byte)},
		"wide pointees":  {repeat(object{"a": object{}}, 1000), new([]map[string]*struct{ A [1 << 20]byte })},
		"strings":        {repeat(array{long}, 1000), new([][]string)},
		"keys":           {repeat(object{long: 1}, 1000), new([]map[string]int)},
		"raws":           {repeat(array{long}, 1000), new([]Raw)},
		"ignored parts":  {repeat(object{"x": repeat(nil, 10000)}, 10000), new([]struct{})},
		"digits":         {repeat(array{power(1 << 19)}, 1000), new([][]json.Number)},
	} {
		if err := Decode(encode(t, c.in), c.dst); !errors.Is(err, wire.ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	links := chain()
	deep := encode(t, object{"a": links, "b": links[len(links)-1]})
	for _, dst := range []any{new(struct{ B any }), new(struct{ B tree }), new(struct{ B Raw }), new(struct{ B json.RawMessage })} {
		if err := Decode(deep, dst); !strings.Contains(message(err), "levels deep") {
			t.Errorf("%T: got %v", dst, err)
		}
	}
}

func TestPlainDataFitsTheBudget(t *testing.T) {
	defer func(b budget) { decodeBudget = b }(decodeBudget)
	decodeBudget.base = 1000
	for _, element := range []string{`null`, `0`, `""`, `[]`, `{}`, `{"a":1}`, `[[1]]`, `{"` + strings.Repeat("k", 5000) + `":1}`} {
		r := parse(t, "["+strings.Repeat(element+",", 999)+element+"]")
		if got := decode[array](t, r); len(got) != 1000 {
			t.Errorf("%.20s: got %d elements", element, len(got))
		}
	}
}
