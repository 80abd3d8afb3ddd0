package value

import (
	"bytes"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// FromJSON converts JSON text and returns the value's size, which must not
// pass limit. It reads as JSON.parse does, except that an integer beyond
// ±MaxSafeInteger, written without fraction or exponent, becomes a BigInt.
func FromJSON(data []byte, limit int) (r Raw, size int, err error) {
	var b builder
	return b.build(limit, func() *Error { return b.json(data) })
}

// json writes the value of a JSON text. It takes two passes, because counts
// and keys precede values in the encoding.
func (b *builder) json(data []byte) *Error {
	p := parser{out: b, data: data, nesting: b.nesting}
	if err := p.scan(); err != nil {
		return err
	}
	if p.space(); p.pos < len(data) {
		return p.expected("the end")
	}
	return p.write(0)
}

type parser struct {
	nesting
	out    *builder
	data   []byte
	pos    int
	tokens []token
	text   []byte // scratch for unquote
	stack  []int  // the values of the objects being written
}

// A token is a key or a value. The tokens of a container's parts follow it.
type token struct {
	start int // in data
	end   int // in data for a scalar, in tokens for a container
}

func (p *parser) fail(pos int, reason string) *Error {
	before := p.data[:pos]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return failf("invalid JSON at line %d, column %d: %s", line, column, reason)
}

func (p *parser) expected(what string) *Error {
	found := "the end"
	if p.pos < len(p.data) {
		r, _ := utf8.DecodeRune(p.data[p.pos:])
		found = strconv.QuoteRune(r)
	}
	return p.fail(p.pos, fmt.Sprintf("expected %s, found %s", what, found))
}

// space skips white space and returns the next byte, or 0 at the end.
func (p *parser) space() byte {
	for ; p.pos < len(p.data); p.pos++ {
		if c := p.data[p.pos]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (p *parser) accept(c byte) bool {
	if p.space() != c {
		return false
	}
	p.pos++
	return true
}

// scan checks one value and appends its tokens.
func (p *parser) scan() *Error {
	// Each token takes a byte or more, so the limit bounds their memory too.
	if err := p.out.checkSize(len(p.tokens)); err != nil {
		return err
	}
	c := p.space()
	start := p.pos
	switch c {
	case '[':
		return p.scanContainer(']')
	case '{':
		return p.scanContainer('}')
	case '"':
		if err := p.scanString(); err != nil {
			return err
		}
	default:
		n := scalarLength(p.data[start:])
		if n == 0 {
			return p.expected("a value")
		}
		p.pos += n
	}
	p.tokens = append(p.tokens, token{start, p.pos})
	return nil
}

func (p *parser) scanContainer(closer byte) *Error {
	if err := p.enter(); err != nil {
		return p.fail(p.pos, err.Reason)
	}
	defer p.leave()
	self := len(p.tokens)
	p.tokens = append(p.tokens, token{start: p.pos})
	p.pos++
	for first := true; !p.accept(closer); first = false {
		if !first && !p.accept(',') {
			return p.expected(fmt.Sprintf("',' or '%c'", closer))
		}
		if closer == '}' {
			if p.space() != '"' {
				return p.expected("a key in double quotes")
			}
			if err := p.scan(); err != nil {
				return err
			}
			if !p.accept(':') {
				return p.expected("':'")
			}
		}
		if err := p.scan(); err != nil {
			return err
		}
	}
	p.tokens[self].end = len(p.tokens)
	return nil
}

func (p *parser) scanString() *Error {
	for p.pos++; p.pos < len(p.data) && p.data[p.pos] >= ' '; p.pos++ {
		switch p.data[p.pos] {
		case '"':
			p.pos++
			return nil
		case '\\':
			_, n := unescape(p.data[p.pos:])
			if n == 0 {
				return p.fail(p.pos, "invalid escape")
			}
			p.pos += n - 1
		}
	}
	return p.expected(`'"'`)
}

// unescape reads the escape that starts b. Its size is 0 if it is invalid.
func unescape(b []byte) (r rune, size int) {
	if len(b) >= 6 && b[1] == 'u' {
		if n, err := strconv.ParseUint(string(b[2:6]), 16, 16); err == nil {
			return rune(n), 6
		}
	} else if len(b) >= 2 {
		if i := strings.IndexByte(escapeLetters, b[1]); i >= 0 {
			return rune(escaped[i]), 2
		}
	}
	return 0, 0
}

// scalarLength measures the word or number that starts b, or returns 0.
func scalarLength(b []byte) int {
	for _, word := range [...]string{"true", "false", "null"} {
		if len(b) >= len(word) && string(b[:len(word)]) == word {
			return len(word)
		}
	}
	return numberLength(b)
}

// numberLength measures the JSON number that starts b, or returns 0.
func numberLength(b []byte) int {
	n := 0
	accept := func(either, or byte) bool {
		ok := n < len(b) && (b[n] == either || b[n] == or)
		if ok {
			n++
		}
		return ok
	}
	digits := func() bool {
		start := n
		for n < len(b) && isDigit(b[n]) {
			n++
		}
		return n > start
	}
	accept('-', '-')
	if !accept('0', '0') && !digits() || accept('.', '.') && !digits() {
		return 0
	}
	if accept('e', 'E') {
		if accept('+', '-'); !digits() {
			return 0
		}
	}
	return n
}

func isJSONNumber(b []byte) bool { return len(b) > 0 && numberLength(b) == len(b) }

// after returns the token that follows token i and its parts.
func (p *parser) after(i int) int {
	if c := p.data[p.tokens[i].start]; c == '[' || c == '{' {
		return p.tokens[i].end
	}
	return i + 1
}

// unquote returns string token i as WTF-8, which is good until the next call.
func (p *parser) unquote(i int) []byte {
	b := p.data[p.tokens[i].start+1 : p.tokens[i].end-1]
	if bytes.IndexByte(b, '\\') < 0 && utf8.Valid(b) {
		return b
	}
	p.text = p.text[:0]
	for len(b) > 0 {
		r, n := nextRune(b)
		if r == '\\' {
			r, n = unescape(b)
		}
		p.text, b = appendRune(p.text, r), b[n:]
	}
	return p.text
}

// write writes the value of token i.
func (p *parser) write(i int) *Error {
	out, t := p.out, p.tokens[i]
	switch c := p.data[t.start]; c {
	case 'n':
		out.Tag(wire.Null)
	case 't', 'f':
		out.boolean(c == 't')
	case '"':
		text := p.unquote(i)
		if err := out.checkSize(len(text)); err != nil {
			return err
		}
		out.Tag(wire.String)
		out.Bytes(text)
	case '[':
		return p.writeArray(i)
	case '{':
		return p.writeObject(i)
	default:
		if err := out.jsonNumber(p.data[t.start:t.end]); err != nil {
			return p.fail(t.start, err.Reason)
		}
	}
	return out.checkSize(0)
}

func (p *parser) writeArray(i int) *Error {
	n, end := 0, p.tokens[i].end
	for j := i + 1; j < end; j = p.after(j) {
		n++
	}
	p.out.Tag(wire.Array)
	p.out.Count(n)
	for j := i + 1; j < end; j = p.after(j) {
		if err := p.write(j); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) writeObject(i int) *Error {
	base, at := len(p.stack), len(p.out.Buf)
	for j := i + 1; j < p.tokens[i].end; j = p.after(j + 1) {
		p.stack = append(p.stack, j+1)
	}
	values := p.stack[base:]
	if err := p.writeKeys(values); err != nil {
		return err
	}
	// The keys of a known shape have already proved distinct.
	if _, known := p.out.shapes[string(p.out.Buf[at+1:])]; !known {
		if distinct := p.dropDuplicates(values); len(distinct) < len(values) {
			p.out.Buf, values = p.out.Buf[:at], distinct
			if err := p.writeKeys(values); err != nil {
				return err
			}
		}
	}
	p.out.endKeys(at)
	for _, j := range values {
		if err := p.write(j); err != nil {
			return err
		}
	}
	p.stack = p.stack[:base]
	return nil
}

// writeKeys starts an Object with the keys that precede the given tokens.
func (p *parser) writeKeys(values []int) *Error {
	p.out.Tag(wire.Object)
	p.out.Count(len(values))
	for _, j := range values {
		text := p.unquote(j - 1)
		if err := p.out.checkSize(len(text)); err != nil {
			return err
		}
		p.out.Bytes(text)
	}
	return nil
}

// dropDuplicates leaves, in place, each key's last value in its first position.
func (p *parser) dropDuplicates(values []int) []int {
	position := make(map[string]int, len(values))
	distinct := values[:0]
	for _, j := range values {
		name := string(p.unquote(j - 1))
		if first, ok := position[name]; ok {
			distinct[first] = j
			continue
		}
		position[name] = len(distinct)
		distinct = append(distinct, j)
	}
	return distinct
}

// maxDigits is a little more than the digits of the largest BigInt. It keeps
// longer integers from a conversion that takes quadratic time.
const maxDigits = wire.MaxBigIntBytes * 241 / 100

// jsonNumber writes a valid JSON number.
func (b *builder) jsonNumber(text []byte) *Error {
	if len(text) <= 15 || bytes.ContainsAny(text, ".eE") {
		// The only possible error is overflow, which gives an infinity as in JavaScript.
		f, _ := strconv.ParseFloat(string(text), 64)
		b.Number(f)
		return nil
	}
	if len(text) > maxDigits {
		return bigIntTooLarge()
	}
	n, _ := new(big.Int).SetString(string(text), 10)
	if n.IsInt64() {
		return b.integer(n.Int64())
	}
	return b.bigInt(n)
}
