package quickjs

import (
	"math"
	"slices"
	"strconv"

	lib "modernc.org/libquickjs"
)

// JSON.parse and JSON.stringify handle plain data in Go, several times faster
// than the translated engine. Neither path runs program code, so at the first
// unusual thing it can give up and leave the whole job to the engine.

const jsonDepth = 200

func (vm *VM) speedUpJSON() {
	json := vm.Lookup("JSON")
	stringify, parse := vm.Get(json, "stringify"), vm.Get(json, "parse")
	vm.DefineMethod(json, "stringify", 3, func(_ int, this Value, args []Value) Value {
		if text, ok := vm.stringifyPlain(Arg(args, 0), Arg(args, 1), Arg(args, 2)); ok {
			return text
		}
		return vm.Call(stringify, this, args...)
	})
	vm.DefineMethod(json, "parse", 2, func(_ int, this Value, args []Value) Value {
		if v, ok := vm.parsePlain(Arg(args, 0), Arg(args, 1)); ok {
			return v
		}
		return vm.Call(parse, this, args...)
	})
}

// scratchLimit bounds the Go memory that a fast path may use for one buffer.
func (vm *VM) scratchLimit() int { return int(min((vm.heap.end-vm.heap.base)/8, 8<<20)) }

type stringifier struct {
	vm        *VM
	out, text []byte
	limit     int
	indent    int
	parents   []uintptr
}

func (vm *VM) stringifyPlain(v, replacer, space Value) (Value, bool) {
	s := &vm.stringifier
	s.vm, s.out, s.parents, s.limit, s.indent = vm, s.out[:0], s.parents[:0], vm.scratchLimit(), 0
	if space.Ftag == lib.EJS_TAG_INT {
		s.indent = min(max(int(space.Float()), 0), 10)
	} else if !space.IsUndefined() {
		return Undefined, false
	}
	if replacer.IsObject() || v.IsUndefined() || !s.value(v) || len(s.out) >= s.limit {
		return Undefined, false
	}
	return vm.newText(s.out), true
}

// value writes undefined as null, which is right in an array.
func (s *stringifier) value(v Value) bool {
	switch v.Ftag {
	case lib.EJS_TAG_UNDEFINED, lib.EJS_TAG_NULL:
		s.out = append(s.out, "null"...)
	case lib.EJS_TAG_BOOL:
		s.out = strconv.AppendBool(s.out, v.Fu.Fuint641&1 != 0)
	case lib.EJS_TAG_INT:
		s.out = strconv.AppendInt(s.out, int64(int32(v.Fu.Fuint641)), 10)
	case lib.EJS_TAG_FLOAT64:
		switch size := math.Abs(v.Float()); {
		case size == 0:
			s.out = append(s.out, '0')
		case size >= 1e-6 && size < 1e21:
			s.out = strconv.AppendFloat(s.out, v.Float(), 'f', -1, 64)
		default: // JavaScript writes an exponent, or null
			return false
		}
	case lib.EJS_TAG_STRING, lib.EJS_TAG_STRING_ROPE:
		return s.quote(v)
	case lib.EJS_TAG_OBJECT:
		if len(s.parents) >= jsonDepth || slices.Contains(s.parents, v.ptr()) {
			return false
		}
		s.parents = append(s.parents, v.ptr())
		proto := protoOf(v)
		if class := v.class(); class == lib.EJS_CLASS_ARRAY {
			return proto.Same(s.vm.classProto(class)) && s.array(v)
		}
		plain := !proto.IsObject() || proto.Same(s.vm.classProto(lib.EJS_CLASS_OBJECT))
		return v.class() == lib.EJS_CLASS_OBJECT && plain && s.object(v)
	default:
		return false
	}
	return true
}

func (s *stringifier) quote(v Value) bool {
	if stringLength(v) >= s.limit-len(s.out) {
		return false
	}
	s.text = appendText(s.text[:0], v, math.MaxInt)
	out, text, done := append(s.out, '"'), s.text, 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			if c == 0xed && text[i+1] >= 0xa0 { // a lone surrogate
				return false
			}
			continue
		}
		kind := slices.Index([]byte("\"\\\b\f\n\r\t"), c)
		if kind < 0 {
			return false
		}
		out, done = append(append(out, text[done:i]...), '\\', `"\bfnrt`[kind]), i+1
	}
	s.out = append(append(out, text[done:]...), '"')
	return true
}

func (s *stringifier) newLine() {
	if s.indent > 0 {
		s.out = append(s.out, '\n')
		for range s.indent * len(s.parents) {
			s.out = append(s.out, ' ')
		}
	}
}

func (s *stringifier) beginItem(first bool) bool {
	if !first {
		s.out = append(s.out, ',')
	}
	s.newLine()
	return len(s.out) < s.limit
}

func (s *stringifier) end(bracket byte, empty bool) bool {
	if s.parents = s.parents[:len(s.parents)-1]; !empty {
		s.newLine()
	}
	s.out = append(s.out, bracket)
	return true
}

func (s *stringifier) array(v Value) bool {
	values, dense := elements(v.ptr())
	if !dense || len(values) != arrayLength(v) || shapeOf(v.ptr()).Fprop_count != 1 {
		return false
	}
	s.out = append(s.out, '[')
	for i, element := range values {
		if !s.beginItem(i == 0) || !s.value(element) {
			return false
		}
	}
	return s.end(']', len(values) == 0)
}

func (s *stringifier) object(v Value) bool {
	s.out = append(s.out, '{')
	values, empty := slots(v.ptr()), true
	for i, p := range shapeProperties(v.ptr()) {
		if p.atom == lib.EJS_ATOM_toJSON || p.atom&indexAtom != 0 || p.flags()&lib.MJS_PROP_TMASK != 0 {
			return false
		}
		if p.atom == 0 || p.flags()&Enumerable == 0 || s.vm.isSymbol(p.atom) || values[i].IsUndefined() {
			continue
		}
		if !s.beginItem(empty) || !s.quote(s.vm.atomString(p.atom)) {
			return false
		}
		if len(s.text) > 0 && s.text[0] >= '1' && s.text[0] <= '4' && len(s.text) == 10 {
			return false // it may be a large index, which comes out of order
		}
		if s.out = append(s.out, ':'); s.indent > 0 {
			s.out = append(s.out, ' ')
		}
		if empty = false; !s.value(values[i]) {
			return false
		}
	}
	return s.end('}', empty)
}
