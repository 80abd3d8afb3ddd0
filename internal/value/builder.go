package value

import (
	"bytes"
	"math/big"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// A builder writes one value, within a size limit and [wire.MaxDepth].
type builder struct {
	wire.Writer
	nesting
	limit  int
	shapes map[string]wire.Keys // by the encoding of the count and keys
}

// scratch holds buffers to build in, since growing a new one costs more than
// the building does.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// maxScratch is the capacity of the largest buffer that is kept.
const maxScratch = 1 << 20

// build returns the value that write writes, and its size.
func (b *builder) build(limit int, write func() *Error) (Raw, int, error) {
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	b.Buf, b.limit = (*buf)[:0], limit
	err := write()
	if err == nil {
		err = b.checkSize(0)
	}
	if err != nil {
		return Raw{}, 0, err.finish("")
	}
	if cap(b.Buf) <= maxScratch {
		*buf, b.Buf = b.Buf, bytes.Clone(b.Buf)
	}
	return Raw{b.Buf}, b.Size(), nil
}

// checkSize fails if more further bytes would pass the limit.
func (b *builder) checkSize(more int) *Error {
	if b.Size()+more <= b.limit {
		return nil
	}
	return b.tooLarge()
}

func (b *builder) tooLarge() *Error {
	return failf("the value is larger than the limit of %d bytes", b.limit).because(wire.ErrTooLarge)
}

// endKeys follows the last key of the Object at offset at, and turns it into a
// Like if an earlier object has the same keys. It returns the keys.
func (b *builder) endKeys(at int) wire.Keys {
	shape := b.Buf[at+1:]
	if len(shape) == 1 {
		return b.EndKeys(at) // a Like would be no shorter than an empty Object
	}
	if keys, ok := b.shapes[string(shape)]; ok {
		b.Buf = b.Buf[:at]
		b.Like(keys)
		return keys
	}
	keys := b.EndKeys(at)
	put(&b.shapes, string(shape), keys)
	return keys
}

func (b *builder) boolean(v bool) {
	if v {
		b.Tag(wire.True)
	} else {
		b.Tag(wire.False)
	}
}

func (b *builder) string(s string) *Error {
	s = cleanText(s)
	if err := b.checkSize(len(s)); err != nil {
		return err
	}
	b.Tag(wire.String)
	b.Text(s)
	return nil
}

func (b *builder) binary(kind wire.Kind, data []byte) *Error {
	if err := b.checkSize(len(data)); err != nil {
		return err
	}
	b.Tag(wire.Binary)
	b.Byte(byte(kind))
	b.Bytes(data)
	return nil
}

// integer writes a number if that is exact, and otherwise a BigInt.
func (b *builder) integer(n int64) *Error {
	if n < -wire.MaxSafeInteger || n > wire.MaxSafeInteger {
		return b.bigInt(big.NewInt(n))
	}
	b.Tag(wire.Int)
	b.Varint(n)
	return nil
}

func (b *builder) bigInt(n *big.Int) *Error {
	if n.BitLen() > 8*wire.MaxBigIntBytes {
		return bigIntTooLarge()
	}
	b.Tag(wire.BigInt)
	if n.Sign() < 0 {
		b.Byte(1)
	} else {
		b.Byte(0)
	}
	b.Bytes(n.Bytes())
	return nil
}

func bigIntTooLarge() *Error { return failf("the integer is too large for a BigInt") }
