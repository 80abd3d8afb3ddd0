package quickjs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	lib "modernc.org/libquickjs"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// EncodeError says why a value could not be encoded.
type EncodeError struct {
	// Thrown means that a getter or a toJSON method threw; see [VM.Catch].
	Thrown bool
	// TooLarge means that the encoding passed its limit.
	TooLarge bool
	// Promise means that the culprit is a promise.
	Promise bool
	// Reason describes the culprit in the other cases.
	Reason string

	steps []string // innermost first
}

// Path leads from the value to the culprit, as in .rows[2].
func (e *EncodeError) Path() string {
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > 20 {
		steps = slices.Concat(steps[:10], []string{"…"}, steps[len(steps)-10:])
	}
	return strings.Join(steps, "")
}

func (e *EncodeError) under(step string) *EncodeError {
	e.steps = append(e.steps, step)
	return e
}

func indexStep(i int) string { return "[" + strconv.Itoa(i) + "]" }

func (vm *VM) keyStep(key Atom) string {
	if name := vm.atomName(key); !isIdentifier(name) {
		return "[" + strconv.Quote(name) + "]"
	}
	return "." + vm.atomName(key)
}

func isIdentifier(s string) bool {
	for i, c := range []byte(s) {
		if letter := c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' || c == '$'; !letter && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}

// Encode returns the wire form of v, whose size may not pass limit. Getters
// and toJSON methods run, and may do anything that a program can.
func (vm *VM) Encode(v Value, limit int) ([]byte, *EncodeError) {
	e := encoder{vm: vm, limit: limit}
	return e.finish(e.value(v))
}

// EncodeList encodes values as one array. An error's path starts with an index.
func (vm *VM) EncodeList(values []Value, limit int) ([]byte, *EncodeError) {
	e := encoder{vm: vm, limit: limit, depth: 1}
	e.w.Tag(wire.Array)
	e.w.Count(len(values))
	for i, v := range values {
		if err := e.value(v); err != nil {
			return e.finish(err.under(indexStep(i)))
		}
	}
	return e.finish(nil)
}

type encoder struct {
	vm      *VM
	w       wire.Writer
	limit   int
	depth   int
	offsets map[uintptr]int // of objects already written, each held so that its address is not reused
	recent  [8]keyList      // key lists that later objects may borrow
	oldest  int
	scratch []byte
}

type keyList struct {
	atoms []Atom // held
	keys  wire.Keys
}

func (e *encoder) finish(err *EncodeError) ([]byte, *EncodeError) {
	for p := range e.offsets {
		e.vm.Free(objectValue(p))
	}
	for _, list := range e.recent {
		e.vm.freeAtoms(list.atoms)
	}
	if err == nil && e.w.Size() > e.limit {
		err = &EncodeError{TooLarge: true}
	}
	return e.w.Buf, err
}

func (e *encoder) room() int { return e.limit - e.w.Size() }

// text stops short only after passing the limit, which finish reports.
func (e *encoder) text(v Value) {
	e.scratch = appendText(e.scratch[:0], v, e.room()+1)
	e.w.Bytes(e.scratch)
}

func (e *encoder) key(key Atom) {
	e.scratch = e.vm.appendAtom(e.scratch[:0], key, e.room()+1)
	e.w.Bytes(e.scratch)
}

func (e *encoder) value(v Value) *EncodeError {
	if e.room() < 0 {
		return &EncodeError{TooLarge: true}
	}
	switch v.Ftag {
	case lib.EJS_TAG_UNDEFINED:
		e.w.Tag(wire.Undefined)
	case lib.EJS_TAG_NULL:
		e.w.Tag(wire.Null)
	case lib.EJS_TAG_BOOL:
		e.w.Tag(wire.False + wire.Tag(v.Fu.Fuint641&1))
	case lib.EJS_TAG_INT, lib.EJS_TAG_FLOAT64:
		e.w.Number(v.Float())
	case lib.EJS_TAG_STRING, lib.EJS_TAG_STRING_ROPE:
		e.w.Tag(wire.String)
		e.text(v)
	case lib.EJS_TAG_SHORT_BIG_INT, lib.EJS_TAG_BIG_INT:
		n := bigIntOf(v)
		e.w.Tag(wire.BigInt)
		e.w.Byte(byte(n.Sign()) >> 7)
		e.w.Bytes(n.Bytes())
	case lib.EJS_TAG_OBJECT:
		return e.object(v)
	case lib.EJS_TAG_EXCEPTION:
		return &EncodeError{Thrown: true}
	default:
		return &EncodeError{Reason: "a symbol"}
	}
	return nil
}

// owned encodes v and frees it.
func (e *encoder) owned(v Value) *EncodeError {
	err := e.value(v)
	e.vm.Free(v)
	return err
}

func (e *encoder) object(v Value) *EncodeError {
	if offset, seen := e.offsets[v.ptr()]; seen {
		e.w.Ref(offset)
		return nil
	}
	if e.depth >= wire.MaxDepth {
		return &EncodeError{Reason: fmt.Sprintf("a value nested more than %d deep", wire.MaxDepth)}
	}
	e.depth++
	defer func() { e.depth-- }()

	class := v.class()
	if class == lib.EJS_CLASS_OBJECT && !protoOf(v).Same(e.vm.classProto(class)) {
		// An instance with private state says through toJSON what it stands for.
		if toJSON := peek(v, lib.EJS_ATOM_toJSON); e.vm.IsFunction(toJSON) {
			defer e.vm.Free(toJSON.Dup())
			return e.owned(e.vm.Call(toJSON, v))
		}
		if e.vm.isLibraryInstance(v) {
			return &EncodeError{Reason: "an object of the kind " + e.vm.className(v)}
		}
	}
	if e.offsets == nil {
		e.offsets = map[uintptr]int{}
	}
	e.offsets[v.Dup().ptr()] = len(e.w.Buf)
	switch class {
	case lib.EJS_CLASS_OBJECT, lib.EJS_CLASS_MODULE_NS:
		return e.properties(v)
	case lib.EJS_CLASS_ARRAY:
		return e.array(v)
	case lib.EJS_CLASS_MAP, lib.EJS_CLASS_SET:
		return e.collection(v)
	case lib.EJS_CLASS_ERROR:
		return e.error(v)
	case lib.EJS_CLASS_DATE:
		return e.date(v)
	case lib.EJS_CLASS_REGEXP:
		e.w.Tag(wire.RegExp)
		return e.texts(e.vm.Call(e.vm.builtins.regExpSource, v), e.vm.Call(e.vm.builtins.regExpFlags, v))
	case lib.EJS_CLASS_PROMISE:
		return &EncodeError{Promise: true, Reason: "a promise"}
	}
	if kind, ok := binaryKind(v); ok {
		data := binaryBytes(v)
		if len(data) > e.room() {
			return &EncodeError{TooLarge: true}
		}
		e.w.Tag(wire.Binary)
		e.w.Byte(byte(kind))
		e.w.Bytes(data)
		return nil
	}
	if e.vm.IsFunction(v) {
		return &EncodeError{Reason: "a function"}
	}
	return &EncodeError{Reason: "an object of the kind " + e.vm.kindName(v)}
}

// texts takes values, and writes each as text: empty if it is no string.
func (e *encoder) texts(values ...Value) *EncodeError {
	defer e.vm.freeAll(values)
	for _, v := range values {
		switch {
		case v.IsException():
			return &EncodeError{Thrown: true}
		case v.IsString():
			e.text(v)
		default:
			e.w.Text("")
		}
	}
	return nil
}

func (e *encoder) properties(o Value) *EncodeError {
	keys := e.vm.ownKeys(o, enumerableStrings)
	defer e.vm.freeAtoms(keys)
	e.keys(keys)
	for _, key := range keys {
		if err := e.owned(e.vm.get(o, key)); err != nil {
			return err.under(e.vm.keyStep(key))
		}
	}
	return nil
}

// keys starts an object, as a Like if a recent one had the same keys.
func (e *encoder) keys(keys []Atom) {
	for _, list := range e.recent {
		if len(keys) > 0 && slices.Equal(list.atoms, keys) {
			e.w.Like(list.keys)
			return
		}
	}
	offset := e.w.Tag(wire.Object)
	e.w.Count(len(keys))
	for _, key := range keys {
		e.key(key)
		lib.XJS_DupAtom(e.vm.tls, e.vm.ctx, uint32(key))
	}
	e.vm.freeAtoms(e.recent[e.oldest].atoms)
	e.recent[e.oldest] = keyList{keys, e.w.EndKeys(offset)}
	e.oldest = (e.oldest + 1) % len(e.recent)
}

func (e *encoder) array(array Value) *EncodeError {
	length, next := arrayLength(array), 0
	e.w.Tag(wire.Array)
	e.w.Count(length)
	skipTo := func(i int) {
		if i > next {
			e.w.Tag(wire.Holes)
			e.w.Count(i - next)
		}
		next = i + 1
	}
	for i := range e.vm.indices(array) {
		skipTo(i)
		if err := e.owned(e.vm.element(array, i)); err != nil {
			return err.under(indexStep(i))
		}
	}
	skipTo(length)
	return nil
}

// indices yields, in order, the indices that array holds at the time of the call.
func (vm *VM) indices(array Value) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		if values, dense := elements(array.ptr()); dense {
			for i := 0; i < len(values) && yield(i); i++ {
			}
			return
		}
		keys := vm.ownKeys(array, lib.MJS_GPN_STRING_MASK)
		defer vm.freeAtoms(keys)
		for _, key := range keys {
			i, ok := vm.arrayIndex(key)
			if !ok || !yield(i) {
				return
			}
		}
	}
}

func (vm *VM) arrayIndex(key Atom) (int, bool) {
	if key&indexAtom != 0 {
		return int(key &^ indexAtom), true
	}
	name := vm.atomName(key)
	i, err := strconv.Atoi(name)
	return i, err == nil && i >= 0 && i < wire.MaxArrayLength && strconv.Itoa(i) == name
}

func (vm *VM) element(array Value, i int) Value {
	if values, _ := elements(array.ptr()); i < len(values) {
		return values[i].Dup()
	}
	return Value(lib.XJS_GetPropertyUint32(vm.tls, vm.ctx, array.c(), uint32(i)))
}

func (e *encoder) collection(v Value) *EncodeError {
	items, count := collectionItems(v, e.room())
	defer e.vm.freeAll(items)
	if count > e.room() {
		return &EncodeError{TooLarge: true}
	}
	isMap := v.class() == lib.EJS_CLASS_MAP
	if isMap {
		e.w.Tag(wire.Map)
	} else {
		e.w.Tag(wire.Set)
	}
	e.w.Count(count)
	for i, item := range items {
		switch err := e.value(item); {
		case err == nil:
		case isMap:
			return err.under([]string{".keys()", ".values()"}[i%2] + indexStep(i/2))
		default:
			return err.under(".values()" + indexStep(i))
		}
	}
	return nil
}

func (e *encoder) error(v Value) *EncodeError {
	vm := e.vm
	e.w.Tag(wire.Error)
	if err := e.texts(vm.get(v, lib.EJS_ATOM_name), vm.get(v, lib.EJS_ATOM_message)); err != nil {
		return err
	}
	all := vm.ownKeys(v, lib.MJS_GPN_STRING_MASK)
	defer vm.freeAtoms(all)
	keys := vm.errorFields(v, all)
	e.w.Count(len(keys))
	for _, key := range keys {
		e.key(key)
		if err := e.owned(vm.get(v, key)); err != nil {
			return err.under(vm.keyStep(key))
		}
	}
	return nil
}

// errorFields selects the keys that say more than an error's name and message.
func (vm *VM) errorFields(e Value, keys []Atom) (fields []Atom) {
	for _, key := range keys {
		d, _ := vm.ownProperty(e, key)
		vm.freeDescriptor(d)
		switch key {
		case lib.EJS_ATOM_name, lib.EJS_ATOM_message, lib.EJS_ATOM_stack:
		case lib.EJS_ATOM_cause, lib.EJS_ATOM_errors:
			fields = append(fields, key)
		default:
			if d.flags&Enumerable != 0 {
				fields = append(fields, key)
			}
		}
	}
	return fields
}

func (e *encoder) date(v Value) *EncodeError {
	vm, ms := e.vm, payload[Value](v.ptr()).Float()
	var nanos, zone float64
	extras := vm.Call(vm.builtins.extrasGet, vm.builtins.dateExtras, v)
	if extras.IsException() {
		return &EncodeError{Thrown: true}
	}
	if extras.IsObject() {
		if parts, _ := elements(extras.ptr()); parts[0].Float() == ms {
			nanos, zone = parts[1].Float(), parts[2].Float()
		}
		vm.Free(extras)
	}
	e.w.Tag(wire.Date)
	e.w.Double(ms)
	e.w.Count(int(nanos))
	e.w.Varint(int64(zone))
	return nil
}
