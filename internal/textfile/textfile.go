// Package textfile reads text as people's editors and shells save it.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
)

// ErrTooLarge is wrapped by the error for a text beyond its limit.
var ErrTooLarge = errors.New("larger than the limit")

// Read returns the text in r as UTF-8 without a byte-order mark. UTF-16, which
// Windows PowerShell writes, is known by its mark. The limit is on the result.
func Read(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, 2*int64(limit)+4))
	if err != nil {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		data, err = fromUTF16(data[2:], binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		data, err = fromUTF16(data[2:], binary.BigEndian)
	case bytes.IndexByte(data[:min(2, len(data))], 0) >= 0:
		err = errors.New("it is not UTF-8 text (UTF-16 needs a byte-order mark)")
	default:
		data = bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%w of %d bytes", ErrTooLarge, limit)
	}
	return data, err
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	if len(data)%2 != 0 {
		return nil, errors.New("it starts as UTF-16 and ends in half a character")
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units))), nil
}
