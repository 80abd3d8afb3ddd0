package wire

import (
	"errors"
	"math"
	"strings"
	"testing"
)

// build writes tags and bytes as they are, an int as a count, an int64 as a
// varint, a float64 as a double and a string as text.
func build(parts ...any) []byte {
	var w Writer
	for _, part := range parts {
		switch part := part.(type) {
		case Tag:
			w.Tag(part)
		case Kind:
			w.Byte(byte(part))
		case int:
			w.Count(part)
		case int64:
			w.Varint(part)
		case float64:
			w.Double(part)
		case string:
			w.Text(part)
		}
	}
	return w.Buf
}

func nested(levels int, inner ...any) []byte {
	return append([]byte(strings.Repeat(string(build(Array, 1)), levels)), build(inner...)...)
}

func TestCheckAccepts(t *testing.T) {
	for i, b := range [][]byte{
		build(Undefined), build(Null), build(True), build(False), build(Float, math.NaN()),
		build(Int, int64(MaxSafeInteger)), build(Int, int64(-MaxSafeInteger)),
		build(String, "é😀\ufffd"), build(String, "\xed\xb0\x80\xed\xa0\x80x\xed\xb0\x80"),
		build(BigInt, 1, "\x01"), build(BigInt, 0, ""),
		build(Array, 4, Holes, 2, Null, Holes, 1),
		build(Array|Shared, 1, Ref, 0), build(Array, 2, Set|Shared, 0, Ref, 2),
		build(Object, 2, "a", "b", Null, True), build(Map, 1, Null, True),
		build(Date, -MaxDate, 999999, int64(-MaxZone)), build(Date, math.NaN(), 0, int64(0)),
		build(RegExp, "a", "g"), build(Binary, Int16Array, "abcd"), build(Error, "E", "m", 1, "cause", Null),
		nested(MaxDepth-1, Array, 1, RegExp, "", ""),
	} {
		if size, err := Check(b, len(b)); err != nil || size != len(b) {
			t.Errorf("%d: got %d, %v; want %d", i, size, err, len(b))
		}
		for n := range len(b) {
			if _, err := Check(b[:n], len(b)); err == nil {
				t.Errorf("%d: accepted the first %d bytes", i, n)
			}
		}
	}
}

func TestCheckRejects(t *testing.T) {
	for want, inputs := range map[string][][]byte{
		"truncated":              {nil, build(Map, math.MaxInt), build(Object, math.MaxInt), build(String, math.MaxInt)},
		"trailing bytes":         {build(Null, Null)},
		"unknown tag":            {build(Error + 1)},
		"shared primitive":       {build(String|Shared, ""), build(Array, 1, Holes|Shared, 1), build(Ref|Shared, 0)},
		"integer out of range":   {build(Int, int64(MaxSafeInteger+1)), build(Int, int64(math.MinInt64))},
		"invalid BigInt":         {build(BigInt, 2, ""), build(BigInt, 0, strings.Repeat("x", MaxBigIntBytes+1))},
		"holes outside an array": {build(Holes, 1), build(Set, 1, Holes, 1)},
		"invalid run of holes":   {build(Array, 1, Holes, 0, Null), build(Array, 2, Null, Holes, 2)},
		"array too long":         {build(Array, math.MaxInt, Holes, math.MaxInt)},
		"invalid binary data":    {build(Binary, NumKinds, ""), build(Binary, Int32Array, "ab")},
		"nested too deeply":      {nested(MaxDepth, Array, 0), nested(MaxDepth, Error, "", "", 0)},
		"reference to no shared value": {
			build(Ref, 0), build(Ref, 1000), build(Array, 1, Ref, 0), build(Array, 2, Ref, 4, Set|Shared, 0),
			build(Array, 2, Binary, Uint8Array, "\x8a\x00", Ref, 5),
		},
		"keys borrowed from no object": {
			build(Like, 0), build(Array, 1, Like, 0), build(Array, 3, Object, 0, Like, 2, Like, 4),
			build(Array, 2, String, "\x0b\x00", Like, 4),
		},
		"invalid Date": {
			build(Date, MaxDate+1, 0, int64(0)), build(Date, 0.5, 0, int64(0)), build(Date, math.Inf(1), 0, int64(0)),
			build(Date, 0.0, 1000000, int64(0)), build(Date, 0.0, 0, int64(MaxZone+1)), build(Date, math.NaN(), 1, int64(0)),
		},
		"invalid text": {
			build(String, "\xff"), build(String, "\xed\xa0"), build(String, "\xc0\x80"), build(String, "\xed\xa0\x80\xed\xb0\x80"),
			build(Object, 1, "\xff", Null), build(RegExp, "", "\xff"), build(Error, "", "", 1, "\xff", Null),
		},
	} {
		for i, b := range inputs {
			if _, err := Check(b, math.MaxInt); err == nil || !strings.HasSuffix(err.Error(), want) {
				t.Errorf("%s %d: got %v", want, i, err)
			}
		}
	}
}

func TestCheckCountsBorrowedKeys(t *testing.T) {
	var w Writer
	at := w.Tag(Object)
	w.Count(1)
	w.Text("a long key")
	w.Like(w.EndKeys(at))
	w.Ref(at)
	if size, err := Check(w.Buf, w.Size()); err != nil || size != len(w.Buf)+12 || size != w.Size() {
		t.Errorf("got %d, %v; want %d", size, err, w.Size())
	}
	for _, limit := range []int{-1, len(w.Buf) - 1, w.Size() - 1} {
		if _, err := Check(w.Buf, limit); !errors.Is(err, ErrTooLarge) {
			t.Errorf("limit %d: got %v", limit, err)
		}
	}
	if n := testing.AllocsPerRun(10, func() { _, _ = Check(w.Buf, w.Size()) }); n > 1 {
		t.Errorf("%v allocations", n)
	}
}
