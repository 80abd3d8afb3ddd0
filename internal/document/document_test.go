package document

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// plain returns what encoding/json would for the same document.
func plain(n *Node) any {
	switch n.Kind {
	case Bool:
		b, _ := n.Bool()
		return b
	case Number:
		return json.Number(n.text)
	case String:
		return n.text
	case List:
		items := []any{}
		for _, c := range n.children {
			items = append(items, plain(c))
		}
		return items
	case Object:
		members := map[string]any{}
		for _, c := range n.children {
			members[c.Key] = plain(c)
		}
		return members
	}
	return nil
}

func fromJSON(t *testing.T, text string) (v any) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatal(err)
	}
	return v
}

func TestMeaning(t *testing.T) {
	long := `{"` + strings.Repeat("k", 2000) + `":1}`
	for text, want := range map[string]string{
		"{\n\t\"a\":\t\"\\/\\ud83d\\ude00\"\n}": `{"a":"/😀"}`,
		long:                                    long,
		`{"<<":{"a":1}}`:                        `{"<<":{"a":1}}`,
		"\ufeffa: 1\r\nb: [x, true, ~]\r\n":     `{"a":1,"b":["x",true,null]}`,
		"\xff\xfea\x00:\x00 \x00b\x00":          `{"a":"b"}`,
		"---\na: no\nb: 2024-01-02\n---\n":      `{"a":"no","b":"2024-01-02"}`,
		"a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}": `{"a":{"p":1,"q":2},"b":{"p":1,"q":3}}`,
		`{"a": [1,],}`:                          `{"a":[1]}`,
	} {
		n, err := Parse([]byte(text), 4096)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := plain(n); !reflect.DeepEqual(got, fromJSON(t, want)) {
			t.Errorf("%q is %v, want %s", text, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a: &a [x,x,x,x,x,x,x,x,x]\n"
	for c := 'b'; c < 'm'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+",", 9) + "]\n"
	}
	for _, c := range [][2]string{
		{"# nothing\n", "empty"},
		{"{\"é\":1,\n \"é\":2}", `line 2, column 2: ["é"]: this key is already on line 1`},
		{"a:\n  b: 1\n  b: 2", "line 3, column 3: a.b: this key is already on line 2"},
		{"a: 1\n---\nb: 2", "line 3, column 1: a second document"},
		{"{\"a\": [\"x\"\n \"y\"]}", "line 2, column 2: not valid JSON"},
		{"allow:\n  - *.example.com", "on line 2, needs quotes"},
		{"a: !thing x", "tag is not supported"},
		{"a: b\nc: \xe9", "line 2, column 4: this is not UTF-8"},
		{"a: &a [*a]", "nested deeper"},
		{"a: &a {<<: *a}", "nested deeper"},
		{"? [a]\n: b", "a key must be a string"},
		{strings.Repeat("[", 101) + strings.Repeat("]", 101), "nested deeper"},
		{strings.Repeat(" ", 5000), "larger than the limit"},
		{bomb, "aliases make the document too large"},
	} {
		if _, err := Parse([]byte(c[0]), 4096); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.40q: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestWalking(t *testing.T) {
	root, err := Parse([]byte("allow:\n  a.example:\n    - mtach: 1\nmode: 0755\nv: 1.10\n"), 4096)
	if err != nil {
		t.Fatal(err)
	}
	top, _ := root.Fields("allow", "mode", "v")
	domains, _ := top["allow"].Members()
	rules, _ := domains[0].Items()
	_, unknown := rules[0].Fields("match")
	_, wrongType := top["v"].Text()
	_, outOfRange := top["mode"].Int(0, 9)
	for want, err := range map[string]error{
		`line 3, column 7: allow["a.example"][0].mtach: unknown key; did you mean "match"?`: unknown,
		`line 5, column 4: v: expected a string, found a number (put it in quotes)`:         wrongType,
		`line 4, column 7: mode: expected a whole number from 0 to 9`:                       outOfRange,
	} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	mode, _ := top["mode"].Int(0, 0o777)
	version, _ := top["v"].Scalar()
	absent, err := top["absent"].Strings()
	if mode != 0o755 || version != "1.10" || absent != nil || err != nil {
		t.Errorf("got %o, %q, %v, %v", mode, version, absent, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"a": [1, "\u00e9", null, {}]}`)
	f.Add("a: &x [1]\nb: {<<: {c: *x}}")
	f.Fuzz(func(t *testing.T, text string) {
		n, err := Parse([]byte(text), 1<<16)
		if !json.Valid([]byte(text)) || !utf8.ValidString(text) {
			return
		}
		if err != nil {
			if !strings.Contains(err.Error(), "already on line") && !strings.Contains(err.Error(), "the limit") {
				t.Fatalf("valid JSON is refused: %v", err)
			}
		} else if got := plain(n); !reflect.DeepEqual(got, fromJSON(t, text)) {
			t.Fatalf("read as %v", got)
		}
	})
}
