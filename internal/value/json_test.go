package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

func TestFromJSON(t *testing.T) {
	for text, want := range map[string]string{
		` { "b" : [ ] , "a" : { } } `:                      `{"b":[],"a":{}}`,
		`[{"a":1,"b":2,"\u0061":[3]},{"a":1,"a":2}]`:       `[{"a":[3],"b":2},{"a":2}]`,
		`[9007199254740993,9007199254740993.0,1E2,1e-999]`: `[9007199254740993,9007199254740992,100,0]`,
		`[-0,1e999]`: `[{"$type":"Number","value":"-0"},{"$type":"Number","value":"Infinity"}]`,
		`"\ud83d\ude00\ude00\ud83d\/\b` + "\xff" + `"`: `"😀\ude00\ud83d/\b�"`,
		`{"$type":"undefined"}`:                        `{"$type":"undefined"}`,
		``:                                             `line 1, column 1: expected a value, found the end`,
		"[1,\n \"é\" 2]":                               `line 2, column 6: expected ',' or ']', found '2'`,
		`[1,]`:                                         `line 1, column 4: expected a value, found ']'`,
		`{a:1}`:                                        `line 1, column 2: expected a key in double quotes, found 'a'`,
		`{"a"}`:                                        `line 1, column 5: expected ':', found '}'`,
		`"\x"`:                                         `line 1, column 2: invalid escape`,
		"\"\n":                                         `line 1, column 2: expected '"', found '\n'`,
		`01`:                                           `line 1, column 2: expected the end, found '1'`,
		strings.Repeat("[", 1001):                      `line 1, column 1001: nested more than 1000 levels deep`,
		strings.Repeat("9", 400_000):                   `line 1, column 1: the integer is too large for a BigInt`,
	} {
		r, size, err := FromJSON([]byte(text), 1<<20)
		got := strings.TrimPrefix(message(err), "invalid JSON at ")
		if err == nil {
			got = string(JSON(verified(t, r, size, nil)))
		}
		if got != want {
			t.Errorf("%.50s: got %s, want %s", text, got, want)
		}
	}
	if _, _, err := FromJSON([]byte(`[1,2,3]`), 7); !errors.Is(err, wire.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestPlainJSON(t *testing.T) {
	undefined, twice, loop := js.Undefined{}, array{1}, object{}
	loop["self"] = loop
	for want, v := range map[string]any{
		`null`:                                                   undefined,
		`{"b":[null,null,null,0]}`:                               object{"a": undefined, "b": array{undefined, js.Hole{}, js.Hole{}, math.Copysign(0, -1)}, "c": undefined},
		`["1970-01-01T00:00:00.000Z","AQ=="]`:                    array{time.Unix(0, 0), []byte{1}},
		`[[18446744073709551616],{"k":1}]`:                       array{js.Set{Values: array{power(64)}}, pairs("u", undefined, "k", 1)},
		`[[1],[1]]`:                                              array{twice, twice},
		`.self: a cycle has no JSON form`:                        loop,
		`[0]: the number NaN has no JSON form`:                   array{math.NaN()},
		`a RegExp has no JSON form`:                              js.RegExp{},
		`an Error has no JSON form`:                              js.Error{},
		`an invalid Date has no JSON form`:                       js.InvalidDate{},
		`a Float64Array has no JSON form`:                        typed("Float64Array"),
		`a Map with a key that is not a string has no JSON form`: pairs(1, 2),
	} {
		got, err := PlainJSON(encode(t, v))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for i, v := range []any{laughs(nil), sparse(math.MaxInt32), repeat(array{power(1 << 19)}, 1000)} {
		if _, err := PlainJSON(encode(t, v)); !errors.Is(err, wire.ErrTooLarge) {
			t.Errorf("%d: got %v", i, err)
		}
	}
}

func TestJSONPathsNameTheDisplayForm(t *testing.T) {
	e := &js.Error{}
	e.Cause = e
	inner := array{nil}
	inner[0] = inner
	got := JSON(encode(t, pairs(e, js.Set{Values: array{js.Error{Cause: inner}}})))
	for _, path := range []string{`"$.entries[0][0]"`, `"$.entries[0][1].values[0].fields.cause"`} {
		if !bytes.Contains(got, []byte(path)) {
			t.Errorf("%s lacks %s", got, path)
		}
	}
}

func TestJSONFallsBackToRefs(t *testing.T) {
	small := array{1}
	for name, v := range map[string]any{
		"laughs":    laughs(nil),
		"chain":     chain(),
		"digits":    repeat(array{power(1 << 19)}, 1000),
		"long path": object{strings.Repeat("k", 1<<16): repeat(array{strings.Repeat("x", 1<<16)}, 10000)},
	} {
		got := JSON(encode(t, array{small, small, v}))
		if !json.Valid(got) || len(got) > 8<<20 || !bytes.HasPrefix(got, []byte(`[[1],{"$type":"Ref","path":"$[0]"},`)) {
			t.Errorf("%s: got %d bytes: %.80s", name, len(got), got)
		}
	}
}
