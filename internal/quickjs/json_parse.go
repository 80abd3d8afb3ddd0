package quickjs

import (
	"bytes"
	"math"
	"strconv"
)

// maxModels bounds the shapes that one parse remembers.
const maxModels = 256

type parser struct {
	vm     *VM
	in     []byte
	pos    int
	depth  int
	limit  int
	values []Value // owned members of the containers being read
	keys   []byte  // their keys, each followed by a zero byte
	text   []byte
	models map[string]Value // by keys
}

func (vm *VM) parsePlain(text, reviver Value) (Value, bool) {
	if !text.IsString() || reviver.IsObject() || stringLength(text) > vm.scratchLimit() {
		return Undefined, false
	}
	p := &vm.parser
	*p = parser{
		vm: vm, in: appendText(p.in[:0], text, math.MaxInt), limit: vm.scratchLimit() / 16,
		values: p.values[:0], keys: p.keys[:0], text: p.text,
	}
	ok := p.value()
	p.skipSpace()
	for _, model := range p.models {
		vm.Free(model)
	}
	if !ok || p.pos < len(p.in) {
		vm.freeAll(p.values)
		return Undefined, false
	}
	return p.values[0], true
}

// skipSpace returns the next byte, or 0 at the end.
func (p *parser) skipSpace() byte {
	for ; p.pos < len(p.in); p.pos++ {
		if c := p.in[p.pos]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (p *parser) take(c byte) bool {
	if p.skipSpace() != c {
		return false
	}
	p.pos++
	return true
}

// value pushes the next value on p.values.
func (p *parser) value() bool {
	var v Value
	ok := len(p.values) < p.limit
	switch c := p.skipSpace(); {
	case !ok:
	case c == '"':
		var text []byte
		if text, ok = p.quoted(); ok {
			v = p.vm.newText(text)
		}
	case c == '[' || c == '{':
		v, ok = p.container(c)
	case c == 't':
		v, ok = Bool(true), p.word("true")
	case c == 'f':
		v, ok = Bool(false), p.word("false")
	case c == 'n':
		v, ok = Null, p.word("null")
	default:
		v, ok = p.number()
	}
	if ok {
		p.values = append(p.values, v)
	}
	return ok
}

func (p *parser) word(w string) bool {
	if !bytes.HasPrefix(p.in[p.pos:], bytesOf(w)) {
		return false
	}
	p.pos += len(w)
	return true
}

func (p *parser) digits() int {
	start := p.pos
	for p.pos < len(p.in) && p.in[p.pos]-'0' < 10 {
		p.pos++
	}
	return p.pos - start
}

func (p *parser) number() (Value, bool) {
	start := p.pos
	p.word("-")
	whole := p.digits()
	if whole == 0 || whole > 1 && p.in[p.pos-whole] == '0' || p.word(".") && p.digits() == 0 {
		return Undefined, false
	}
	if p.word("e") || p.word("E") {
		if _ = p.word("+") || p.word("-"); p.digits() == 0 {
			return Undefined, false
		}
	}
	text := p.in[start:p.pos]
	if len(text) == whole && whole < 10 {
		n := 0
		for _, c := range text {
			n = 10*n + int(c-'0')
		}
		return Number(float64(n)), true
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return Number(f), err == nil
}

// quoted returns the text of the string at p.pos, valid until the next call.
func (p *parser) quoted() ([]byte, bool) {
	start, escaped := p.pos+1, false
	p.text = p.text[:0]
	for i := start; i < len(p.in); i++ {
		switch c := p.in[i]; {
		case c == '"':
			if p.pos = i + 1; !escaped {
				return p.in[start:i], true
			}
			p.text = append(p.text, p.in[start:i]...)
			return p.text, true
		case c < ' ' || c == '\\' && i+1 == len(p.in):
			return nil, false
		case c == '\\':
			p.text, escaped = append(p.text, p.in[start:i]...), true
			if kind := bytes.IndexByte([]byte(`"\/bfnrt`), p.in[i+1]); kind >= 0 {
				p.text = append(p.text, "\"\\/\b\f\n\r\t"[kind])
				i++
			} else {
				if p.in[i+1] != 'u' || i+6 > len(p.in) {
					return nil, false
				}
				unit, err := strconv.ParseUint(string(p.in[i+2:i+6]), 16, 16)
				if err != nil {
					return nil, false
				}
				p.text = appendUnit(p.text, 0, rune(unit))
				i += 5
			}
			start = i + 1
		}
	}
	return nil, false
}

func (p *parser) container(open byte) (Value, bool) {
	if p.depth++; p.depth > jsonDepth {
		return Undefined, false
	}
	p.pos++
	closing, firstValue, firstKey := open+2, len(p.values), len(p.keys) // ] follows [ as } follows {
	for more := !p.take(closing); more; more = !p.take(closing) {
		if len(p.values) > firstValue && !p.take(',') || open == '{' && !p.key() || !p.value() {
			return Undefined, false
		}
	}
	values, keys := p.values[firstValue:], p.keys[firstKey:]
	p.depth, p.values, p.keys = p.depth-1, p.values[:firstValue], p.keys[:firstKey]
	if open == '{' {
		return p.object(keys, values), true
	}
	array := p.vm.newArray(len(values))
	for _, v := range values {
		push(array, v)
	}
	return array, true
}

func (p *parser) key() bool {
	if p.skipSpace() != '"' {
		return false
	}
	key, ok := p.quoted()
	p.keys = append(append(p.keys, key...), 0)
	return ok && bytes.IndexByte(key, 0) < 0 && p.take(':')
}

// object takes values.
func (p *parser) object(keys []byte, values []Value) Value {
	vm := p.vm
	if model, ok := p.models[string(keys)]; ok {
		o := vm.newLike(model)
		copy(slots(o.ptr()), values)
		return o
	}
	o, rest := vm.NewObject(), keys
	for _, v := range values {
		var name []byte
		name, rest, _ = bytes.Cut(rest, []byte{0})
		key := vm.intern(vm.newText(name))
		vm.define(o, key, v, Ordinary)
		vm.freeAtom(key)
	}
	if p.depth > 0 && len(p.models) < maxModels && len(values) > 0 && canBeModel(o, len(values)) {
		if p.models == nil {
			p.models = map[string]Value{}
		}
		p.models[string(keys)] = o.Dup()
	}
	return o
}
