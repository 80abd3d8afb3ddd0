// Package value converts between Go values, JSON and the encoded JavaScript
// values of package wire. Its functions are safe for concurrent use, and those
// that read a [Raw] bound their work, since a hostile guest may have built it.
package value

import "github.com/paddock-sandbox/paddock/internal/wire"

// Raw is an immutable, valid encoded value. The zero Raw is undefined.
//
// Any struct type that converts to Raw is treated as Raw: [Encode] splices it
// in, and [Decode] gives it a copy of its part of the input that stands alone.
type Raw struct{ b []byte }

// Trusted returns b as a Raw, without a check or a copy. The bytes must pass
// [wire.Check] and never change again.
func Trusted(b []byte) Raw { return Raw{b} }

// Bytes returns the encoding, which the caller must not change.
func (r Raw) Bytes() []byte {
	if len(r.b) == 0 {
		return []byte{byte(wire.Undefined)}
	}
	return r.b
}

// A copier re-encodes one value of src, and whatever it refers to, into dst.
type copier struct {
	src   *walker
	dst   *builder
	root  int               // may be met again through a cycle, though not Shared
	moved map[int]int       // the offsets in dst of values with an identity
	keys  map[int]wire.Keys // the keys in dst of the objects of src
}

// copyValue copies the value at src's position, which is not a Ref.
func copyValue(dst *builder, src *walker) *Error {
	c := copier{src: src, dst: dst, root: src.Pos}
	return c.direct()
}

func (c *copier) value() *Error {
	if err := c.src.visit(c.direct); err != nil {
		return err
	}
	return c.dst.checkSize(0)
}

func (c *copier) direct() *Error {
	src, dst, at := c.src, c.dst, c.src.Pos
	if err := src.spend(visitCost); err != nil {
		return err
	}
	tag, shared := src.peek()
	if shared || at == c.root && at > 0 && tag >= wire.Array {
		if to, ok := c.moved[at]; ok {
			dst.Ref(to)
			return nil
		}
		put(&c.moved, at, len(dst.Buf))
	}
	src.Pos++
	if !isContainer(tag) {
		src.skipLeaf(tag)
		if err := dst.checkSize(src.Pos - at); err != nil {
			return err
		}
		dst.Tag(tag)
		dst.Buf = append(dst.Buf, src.Buf[at+1:src.Pos]...)
		return nil
	}
	if err := dst.enter(); err != nil {
		return err
	}
	defer dst.leave()
	if tag == wire.Object || tag == wire.Like {
		return c.object(tag)
	}
	dst.Tag(tag)
	if tag == wire.Error {
		dst.Bytes(src.Bytes())
		dst.Bytes(src.Bytes())
	}
	n := src.Count()
	dst.Count(n)
	if tag == wire.Map {
		n *= 2
	}
	for ; n > 0; n-- {
		if tag == wire.Error {
			dst.Bytes(src.Bytes())
		} else if run := src.holes(); run > 0 {
			dst.Tag(wire.Holes)
			dst.Count(run)
			n -= run - 1
			continue
		}
		if err := c.value(); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) object(tag wire.Tag) *Error {
	owner, keys, n := c.src.keys(tag)
	if known, ok := c.keys[owner]; ok {
		c.dst.Like(known)
	} else {
		at := c.dst.Tag(wire.Object)
		c.dst.Count(n)
		for range n {
			c.dst.Bytes(keys.Bytes())
		}
		put(&c.keys, owner, c.dst.EndKeys(at))
	}
	for range n {
		if err := c.value(); err != nil {
			return err
		}
	}
	return nil
}

// put stores in a map that is made on first use.
func put[K comparable, V any](m *map[K]V, k K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[k] = v
}
