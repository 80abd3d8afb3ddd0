package value

import (
	"bytes"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

// anySize is the size of an interface or a string header.
const anySize = 16

// any returns the next value in the types that package js lists.
func (d *decoder) any() (x any, err *Error) {
	err = d.visit(func() *Error {
		x, err = d.directAny()
		return err
	})
	return x, err
}

// directAny is like any at a position that is not a Ref. It reads nothing if
// the value has been made before.
func (d *decoder) directAny() (any, *Error) {
	at := d.Pos
	tag, shared := d.peek()
	if shared {
		if x, ok := d.generic[at]; ok {
			return x, d.spend(visitCost)
		}
	}
	d.Pos++
	if !isContainer(tag) {
		x := d.anyLeaf(tag)
		d.remember(at, x)
		// A leaf is no larger than the input, so it can be charged afterwards.
		return x, d.spend(visitCost + int64(d.Pos-at))
	}
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.leave()
	d.left -= 3 * anySize // the container's header
	switch tag {
	case wire.Array:
		return d.anyArray(at, shared)
	case wire.Map:
		return d.anyMap(at)
	case wire.Set:
		return d.anySet(at)
	case wire.Error:
		return d.anyError(at)
	}
	_, keys, n := d.keys(tag)
	if err := d.spendOnMap(n, 2*anySize); err != nil {
		return nil, err
	}
	object := make(map[string]any, n)
	d.remember(at, object)
	return object, d.anyProperties(object, &keys, n)
}

// remember keeps x for later references to the value at offset at. A container
// is remembered before it is filled, which closes cycles.
func (d *decoder) remember(at int, x any) {
	if d.Buf[at]&wire.Shared != 0 {
		d.left -= memoCost
		put(&d.generic, at, x)
	}
}

// spendOnMap charges for a Go map of n entries, which has at least 8 slots.
func (d *decoder) spendOnMap(n int, entrySize uintptr) *Error {
	if n > 0 {
		n = max(n+n/2, 8)
	}
	return d.spendEach(n, entrySize)
}

func (d *decoder) anyLeaf(tag wire.Tag) any {
	switch tag {
	case wire.Undefined:
		return js.Undefined{}
	case wire.False, wire.True:
		return tag == wire.True
	case wire.Int, wire.Float:
		return d.number(tag)
	case wire.String:
		return d.Text()
	case wire.BigInt:
		return d.bigInt()
	case wire.Date:
		if t, ok := d.date(); ok {
			return t
		}
		return js.InvalidDate{}
	case wire.RegExp:
		return js.RegExp{Source: d.Text(), Flags: d.Text()}
	case wire.Binary:
		kind, data := wire.Kind(d.Byte()), bytes.Clone(d.Bytes())
		if kind == wire.Uint8Array {
			return data
		}
		return js.Binary{Class: kind.String(), Data: data}
	}
	return nil
}

func (d *decoder) anyArray(at int, shared bool) (any, *Error) {
	n := d.Count()
	if err := d.spendEach(n, anySize); err != nil {
		return nil, err
	}
	room := n
	if shared {
		room = max(n, 1) // an address of its own gives even an empty array an identity
	}
	array := make([]any, n, room)
	var boxed any = array
	d.remember(at, boxed)
	for i := 0; i < n; {
		if run := d.holes(); run > 0 {
			for end := i + run; i < end; i++ {
				array[i] = js.Hole{}
			}
			continue
		}
		var err *Error
		if array[i], err = d.any(); err != nil {
			return nil, err.in(index(i))
		}
		i++
	}
	return boxed, nil
}

func (d *decoder) anyProperties(object map[string]any, keys *wire.Reader, n int) *Error {
	for range n {
		name := keys.Bytes()
		d.left -= int64(len(name))
		x, err := d.any()
		if err != nil {
			return err.in(key(name))
		}
		object[string(name)] = x
	}
	return nil
}

func (d *decoder) anyMap(at int) (any, *Error) {
	n := d.Count()
	err := d.spendEach(n, 2*anySize)
	if err != nil {
		return nil, err
	}
	m := &js.Map{Entries: make([]js.Entry, n)}
	d.remember(at, m)
	for i := range m.Entries {
		if m.Entries[i].Key, err = d.any(); err != nil {
			return nil, err.inEntry(i, 0)
		}
		if m.Entries[i].Value, err = d.any(); err != nil {
			return nil, err.inEntry(i, 1)
		}
	}
	return m, nil
}

func (d *decoder) anySet(at int) (any, *Error) {
	n := d.Count()
	err := d.spendEach(n, anySize)
	if err != nil {
		return nil, err
	}
	s := &js.Set{Values: make([]any, n)}
	d.remember(at, s)
	for i := range s.Values {
		if s.Values[i], err = d.any(); err != nil {
			return nil, err.in(key("values"), index(i))
		}
	}
	return s, nil
}

func (d *decoder) anyError(at int) (any, *Error) {
	e := &js.Error{Name: d.Text(), Message: d.Text()}
	d.remember(at, e)
	d.left -= int64(2*anySize + len(e.Name) + len(e.Message))
	n := d.Count()
	if err := d.spendOnMap(n, 2*anySize); err != nil || n == 0 {
		return e, err
	}
	fields := make(map[string]any, n)
	if err := d.anyProperties(fields, &d.Reader, n); err != nil {
		return nil, err
	}
	if e.Cause = fields["cause"]; e.Cause != nil {
		delete(fields, "cause")
	}
	if len(fields) > 0 {
		e.Fields = fields
	}
	return e, nil
}
