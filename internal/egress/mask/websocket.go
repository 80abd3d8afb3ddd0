package mask

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// Parts of a frame's first two bytes (RFC 6455, section 5.2).
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	maskedBit    = 0x80
	maxShort     = 125
)

var errFrame = errors.New("a WebSocket frame is malformed or uses an extension")

// WebSocket copies a server's frames with the secrets in each message
// overwritten, until either side fails or src ends. A message that came in
// fragments may leave in other fragments.
func (m *Masker) WebSocket(dst io.Writer, src io.Reader) error {
	in, out := bufio.NewReader(src), bufio.NewWriter(dst)
	message := stream{Masker: m}
	buf := make([]byte, 16<<10)
	for {
		first, size, err := readFrameHeader(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s, final := &message, first&finalBit != 0
		if first&controlBit != 0 {
			s = &stream{Masker: m} // it may come between a message's fragments
		}
		var header []byte
		if final {
			header = frameHeader(first, size+uint64(s.held()))
		}
		for more := true; more; more = size > 0 {
			n := 0
			if size > 0 {
				if n, err = io.ReadAtLeast(in, buf[:min(size, uint64(len(buf)))], 1); err != nil {
					return err
				}
			}
			size -= uint64(n)
			ready := s.next(buf[:n], final && size == 0)
			if !final {
				header, first = frameHeader(first, uint64(len(ready))), 0
			}
			_, _ = out.Write(header) // Flush reports the error
			_, _ = out.Write(ready)
			if err := out.Flush(); err != nil {
				return err
			}
			header = nil
		}
	}
}

func readFrameHeader(in io.Reader) (first byte, size uint64, err error) {
	var b [8]byte
	if _, err := io.ReadFull(in, b[:2]); err != nil {
		return 0, 0, err
	}
	first, size = b[0], uint64(b[1])
	if first&reservedBits != 0 || size&maskedBit != 0 {
		return 0, 0, errFrame
	}
	if size > maxShort {
		width := 2
		if size == 127 {
			width = 8
		}
		clear(b[:])
		_, err = io.ReadFull(in, b[8-width:])
		if size = binary.BigEndian.Uint64(b[:]); size > math.MaxInt64 {
			err = errFrame
		}
	}
	return first, size, err
}

func frameHeader(first byte, size uint64) []byte {
	switch {
	case size <= maxShort:
		return []byte{first, byte(size)}
	case size <= math.MaxUint16:
		return binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(size))
	}
	return binary.BigEndian.AppendUint64([]byte{first, 127}, size)
}
