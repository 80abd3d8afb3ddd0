package quickjs

import (
	"fmt"
	"math"
	"slices"
	"strings"

	lib "modernc.org/libquickjs"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

const (
	inspectDepth = 6
	inspectItems = 100
)

// Inspect describes v on one line, much as Node.js does, and stops soon after
// limit bytes. It calls no getter, and no method but a built-in one.
func (vm *VM) Inspect(v Value, limit int) string {
	p := inspector{vm: vm, limit: limit}
	p.value(v)
	return string(p.out)
}

type inspector struct {
	vm      *VM
	out     []byte
	limit   int
	parents []uintptr
}

func (p *inspector) print(s string)            { p.out = append(p.out, s...) }
func (p *inspector) printf(f string, a ...any) { p.out = fmt.Appendf(p.out, f, a...) }
func (p *inspector) full() bool                { return len(p.out) >= p.limit }

// text takes v and prints it as String(v) would. v must be primitive.
func (p *inspector) text(v Value) {
	s := v
	if !v.IsString() && !v.IsException() {
		s = Value(lib.XJS_ToString(p.vm.tls, p.vm.ctx, v.c()))
		p.vm.Free(v)
	}
	if s.IsException() {
		p.vm.Free(p.vm.Catch())
		p.print("?")
		return
	}
	p.out = appendText(p.out, s, p.limit)
	p.vm.Free(s)
}

var quoting = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

func (p *inspector) quote(s string) { p.print("'" + quoting.Replace(s) + "'") }

func (p *inspector) value(v Value) {
	switch {
	case p.full():
	case v.IsObject():
		p.object(v)
	case v.IsString():
		p.quote(Text(v, p.limit-len(p.out)))
	case v.Ftag == lib.EJS_TAG_SYMBOL:
		p.printf("Symbol(%s)", appendText(nil, makeValue(lib.EJS_TAG_STRING, v.Fu.Fuint641), maxName))
	case v.IsNumber() && v.Float() == 0 && math.Signbit(v.Float()):
		p.print("-0")
	default:
		p.text(v.Dup())
		if v.Ftag == lib.EJS_TAG_BIG_INT || v.Ftag == lib.EJS_TAG_SHORT_BIG_INT {
			p.print("n")
		}
	}
}

// kindName returns the name of the engine's class of the object v.
func (vm *VM) kindName(v Value) string {
	if v.class() == lib.EJS_CLASS_PROXY {
		return "Proxy"
	}
	return vm.atomName(Atom(vm.class(v.class()).Fclass_name))
}

// className prefers the name of v's constructor.
func (vm *VM) className(v Value) string {
	name := Text(peek(peek(protoOf(v), lib.EJS_ATOM_constructor), lib.EJS_ATOM_name), maxName)
	if name == "" || name == "Iterator" {
		return vm.kindName(v)
	}
	return name
}

func (p *inspector) object(v Value) {
	vm := p.vm
	switch {
	case slices.Contains(p.parents, v.ptr()):
		p.print("[Circular]")
		return
	case v.class() == lib.EJS_CLASS_PROXY:
		p.print("[Proxy]")
		return
	case vm.IsFunction(v):
		if name := Text(peek(v, lib.EJS_ATOM_name), maxName); name != "" {
			p.printf("[Function: %s]", name)
		} else {
			p.print("[Function (anonymous)]")
		}
		return
	case len(p.parents) >= inspectDepth:
		p.printf("[%s]", vm.className(v))
		return
	}
	p.parents = append(p.parents, v.ptr())
	defer func() { p.parents = p.parents[:len(p.parents)-1] }()

	if kind, ok := binaryKind(v); ok {
		p.binary(v, kind)
		return
	}
	switch v.class() {
	case lib.EJS_CLASS_ARRAY:
		p.array(v)
	case lib.EJS_CLASS_MAP, lib.EJS_CLASS_SET:
		p.collection(v)
	case lib.EJS_CLASS_ERROR:
		p.error(v)
	case lib.EJS_CLASS_PROMISE:
		p.promise(v)
	case lib.EJS_CLASS_DATE:
		if math.IsNaN(payload[Value](v.ptr()).Float()) {
			p.print("Invalid Date")
		} else {
			p.text(vm.Call(vm.builtins.dateToISO, v))
		}
	case lib.EJS_CLASS_REGEXP:
		p.regExp(v)
	case lib.EJS_CLASS_NUMBER, lib.EJS_CLASS_STRING, lib.EJS_CLASS_BOOLEAN, lib.EJS_CLASS_BIG_INT, lib.EJS_CLASS_SYMBOL:
		p.printf("[%s: ", vm.kindName(v))
		p.value(*payload[Value](v.ptr()))
		p.print("]")
	default:
		if name := vm.className(v); name != "Object" {
			p.print(name + " ")
		}
		if toString := peek(v, lib.EJS_ATOM_toString); vm.isLibraryFunction(toString) && vm.isLibraryInstance(v) {
			p.text(vm.Call(toString.Dup(), v))
			return
		}
		keys := vm.ownKeys(v, enumerableStrings)
		p.properties(v, keys)
		vm.freeAtoms(keys)
	}
}

// list prints the first shown of count items between two brackets.
func (p *inspector) list(brackets string, shown, count int, item func(i int)) {
	p.print(brackets[:1])
	for i := 0; i < shown && !p.full(); i++ {
		if i > 0 {
			p.print(",")
		}
		p.print(" ")
		item(i)
	}
	if count > shown {
		p.printf(", ... %d more", count-shown)
	}
	if count > 0 {
		p.print(" ")
	}
	p.print(brackets[1:])
}

func (p *inspector) properties(o Value, keys []Atom) {
	p.list("{}", min(len(keys), inspectItems), len(keys), func(i int) {
		if name := p.vm.atomName(keys[i]); isIdentifier(name) {
			p.print(name)
		} else {
			p.quote(name)
		}
		p.print(": ")
		p.property(o, keys[i])
	})
}

func (p *inspector) property(o Value, key Atom) {
	d, _ := p.vm.ownProperty(o, key)
	if d.isAccessor() {
		p.print("[Getter]")
	} else {
		p.value(d.value)
	}
	p.vm.freeDescriptor(d)
}

func (p *inspector) array(array Value) {
	type run struct{ index, holes int }
	var runs []run
	length, next := arrayLength(array), 0
	for i := range p.vm.indices(array) {
		if len(runs) >= inspectItems {
			break
		}
		if i > next {
			runs = append(runs, run{holes: i - next})
		}
		runs, next = append(runs, run{index: i}), i+1
	}
	if len(runs) < inspectItems && next < length {
		runs, next = append(runs, run{holes: length - next}), length
	}
	p.list("[]", len(runs), len(runs)+length-next, func(i int) {
		if runs[i].holes > 0 {
			p.printf("<%d empty>", runs[i].holes)
			return
		}
		key := p.vm.intern(Number(float64(runs[i].index)))
		p.property(array, key)
		p.vm.freeAtom(key)
	})
}

func (p *inspector) collection(v Value) {
	items, count := collectionItems(v, inspectItems)
	defer p.vm.freeAll(items)
	p.printf("%s(%d) ", p.vm.className(v), count)
	p.list("{}", min(count, inspectItems), count, func(i int) {
		if v.class() == lib.EJS_CLASS_SET {
			p.value(items[i])
			return
		}
		p.value(items[2*i])
		p.print(" => ")
		p.value(items[2*i+1])
	})
}

func (p *inspector) error(e Value) {
	name, message := p.vm.ErrorText(e, p.limit)
	p.print(strings.TrimSuffix(name+": "+message, ": "))
	keys := p.vm.ownKeys(e, lib.MJS_GPN_STRING_MASK)
	if fields := p.vm.errorFields(e, keys); len(fields) > 0 {
		p.print(" ")
		p.properties(e, fields)
	}
	p.vm.freeAtoms(keys)
}

func (p *inspector) promise(v Value) {
	state, result := State(v)
	p.print("Promise { ")
	switch state {
	case Pending:
		p.print("<pending>")
	case Rejected:
		p.print("<rejected> ")
		p.value(result)
	case Fulfilled:
		p.value(result)
	}
	p.print(" }")
}

func (p *inspector) regExp(v Value) {
	p.print("/")
	p.text(p.vm.Call(p.vm.builtins.regExpSource, v))
	p.print("/")
	// A plain copy has the same flags, and no getters of the program's.
	plain := Value(lib.XJS_NewObjectClass(p.vm.tls, p.vm.ctx, lib.EJS_CLASS_REGEXP))
	compiled := *payload[lib.TJSRegExp](v.ptr())
	*refCount(compiled.Fpattern)++
	*refCount(compiled.Fbytecode)++
	*payload[lib.TJSRegExp](plain.ptr()) = compiled
	p.text(p.vm.Call(p.vm.builtins.regExpFlags, plain))
	p.vm.Free(plain)
}

func (p *inspector) binary(v Value, kind wire.Kind) {
	count := len(binaryBytes(v)) / kind.Width()
	if kind == wire.ArrayBuffer || kind == wire.DataView {
		p.printf("%s { byteLength: %d }", kind, count)
		return
	}
	p.printf("%s(%d) ", kind, count)
	p.list("[]", min(count, inspectItems), count, func(i int) { p.property(v, Atom(i)|indexAtom) })
}
