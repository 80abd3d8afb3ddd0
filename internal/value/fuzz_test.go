package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

// FuzzCheck requires that whatever passes Check is safe for every reader.
func FuzzCheck(f *testing.F) {
	for seed := range int64(40) {
		f.Add(encode(f, graph(seed)).Bytes())
	}
	type target struct {
		Name json.RawMessage
		Next *target
		Kids []target
		Raw  Raw `json:"b c"`
		A    map[any][]float32
		B    []byte
		C    time.Time
		D    *big.Int
		E    int8 `json:",string"`
		F    *js.Map
		G    error
	}
	f.Add(encode(f, object{"a": pairs(1, typed("Int8Array", 1)), "b": "AA==", "c": time.Unix(0, 0), "d": 1, "e": "1", "f": pairs(), "g": js.Error{}}).Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, err := wire.Check(b, 1<<20); err != nil {
			return
		}
		r := Trusted(b)
		shown := JSON(r)
		if !json.Valid(shown) || len(shown) > 32<<20+100*len(b) {
			t.Fatalf("%d bytes of display: %.200s", len(shown), shown)
		}
		if plain, err := PlainJSON(r); err == nil && !json.Valid(plain) {
			t.Fatalf("invalid plain JSON: %.200s", plain)
		}
		if again := JSON(encode(t, r)); len(shown) < 1<<16 && !bytes.Equal(again, shown) {
			t.Fatalf("splicing turned %s into %s", shown, again)
		}
		if err := Decode(r, new(any)); err != nil && !errors.Is(err, wire.ErrTooLarge) {
			t.Fatal(err)
		}
		for _, dst := range []any{new(any), new(target), new([]Raw), new(map[string]tree)} {
			if Decode(r, dst) != nil {
				continue
			}
			if again, size, err := Encode(dst, 1<<20); err == nil {
				verified(t, again, size, nil)
			}
		}
		args := []reflect.Value{reflect.ValueOf(new(*target)).Elem(), reflect.ValueOf(new([]Raw)).Elem()}
		if err := DecodeArgs(r, args, true); strings.Contains(message(err), "Go type") && !bytes.Contains(b, []byte("Go type")) {
			t.Fatal(err)
		}
	})
}

func FuzzFromJSON(f *testing.F) {
	for _, text := range []string{`{"a":[1,-2.5e+3,true,null],"a":{"b":false}}`, `["\ud83d\ude00\n\ud800"]`, `[12345678901234567890,{"k":0},{"k":-0}]`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		r, size, err := FromJSON(text, math.MaxInt)
		if strings.Contains(message(err), "levels deep") || len(text) > 1<<16 {
			return
		}
		if (err == nil) != json.Valid(text) {
			t.Fatalf("encoding/json disagrees with: %v", err)
		}
		if err != nil {
			return
		}
		plain, err := PlainJSON(verified(t, r, size, nil))
		var got, want any
		// encoding/json refuses numbers that overflow, and reads no WTF-8.
		if json.Unmarshal(text, &want) != nil || bytes.IndexByte(text, 0xed) >= 0 {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(plain, &got); err != nil || !reflect.DeepEqual(got, want) && !bytes.Contains(plain, []byte(`\ud`)) {
			t.Fatalf("got %s, %v", plain, err)
		}
	})
}
