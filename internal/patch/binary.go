package patch

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/ascii85"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strconv"
	"strings"
)

// Git writes binary data deflated, in lines of a length letter and base 85.
const (
	lengthLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	base85        = "0123456789" + lengthLetters + "!#$%&()*+-;<=>?@^_`{|}~"
)

var errBinary = fmt.Errorf("%w: its binary data is damaged", ErrSyntax)

// A binaryHunk holds a file's new content, or a delta from the old, still deflated.
type binaryHunk struct {
	delta    bool
	size     int
	deflated []byte
}

// blobID returns git's name for a content.
func blobID(data []byte) string {
	return hashBlob(sha1.New(), data)
}

func hashBlob(h hash.Hash, data []byte) string {
	h.Write(fmt.Appendf(nil, "blob %d\x00", len(data)))
	h.Write(data)
	return hex.EncodeToString(h.Sum(nil))
}

// hasID reports whether an id from an index line, which may be cut short, names the content.
func hasID(data []byte, id string) bool {
	return len(id) >= 7 && (strings.HasPrefix(blobID(data), id) || strings.HasPrefix(hashBlob(sha256.New(), data), id))
}

// isBinary is git's test.
func isBinary(data []byte) bool {
	return bytes.IndexByte(data[:min(len(data), 8000)], 0) >= 0
}

// binary reads the hunk after "GIT binary patch", and skips the reverse one.
func (r *reader) binary() (*binaryHunk, error) {
	r.at++
	kind, digits, _ := strings.Cut(r.peek(0), " ")
	size, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || kind != "literal" && kind != "delta" {
		return nil, r.errorf(`expected "literal SIZE" or "delta SIZE"`)
	}
	h := &binaryHunk{delta: kind == "delta", size: int(size)}
	for r.at++; r.peek(0) != ""; r.at++ {
		line := []byte(r.peek(0))
		n := strings.IndexByte(lengthLetters, line[0]) + 1
		valid := n > 0 && len(line) == 1+(n+3)/4*5
		for i, c := range line {
			digit := strings.IndexByte(base85, c)
			line[i], valid = '!'+byte(digit), valid && digit >= 0
		}
		var block [len(lengthLetters)]byte
		if _, _, err := ascii85.Decode(block[:], line[1:], true); err != nil || !valid {
			return nil, r.errorf("the binary data is damaged")
		}
		h.deflated = append(h.deflated, block[:n]...)
	}
	if next := r.peek(1); strings.HasPrefix(next, "literal ") || strings.HasPrefix(next, "delta ") {
		for r.at++; r.peek(0) != ""; {
			r.at++
		}
	}
	return h, nil
}

func (h *binaryHunk) apply(old []byte) ([]byte, error) {
	if h.size > MaxFileBytes {
		return nil, errFileSize
	}
	z, err := zlib.NewReader(bytes.NewReader(h.deflated))
	if err != nil {
		return nil, errBinary
	}
	data, err := io.ReadAll(io.LimitReader(z, int64(h.size)+1))
	if err != nil || len(data) != h.size {
		return nil, errBinary
	}
	if h.delta {
		return applyDelta(old, data)
	}
	return data, nil
}

// applyDelta runs a delta of git's pack format: two sizes, then copies and insertions.
func applyDelta(old, delta []byte) ([]byte, error) {
	in := bytes.NewBuffer(delta)
	oldSize, _ := binary.ReadUvarint(in)
	newSize, err := binary.ReadUvarint(in)
	switch {
	case err != nil || oldSize != uint64(len(old)):
		return nil, errBinary
	case newSize > MaxFileBytes:
		return nil, errFileSize
	}
	var out []byte
	for in.Len() > 0 && uint64(len(out)) <= newSize {
		op := in.Next(1)[0]
		if op < 0x80 {
			out = append(out, in.Next(int(op))...)
			continue
		}
		var fields uint64 // four bytes of offset and three of size, each there if its bit is set
		for i := range 7 {
			if op&(1<<i) != 0 {
				b, _ := in.ReadByte() // a short delta fails the check of the size
				fields |= uint64(b) << (8 * i)
			}
		}
		offset, size := fields&(1<<32-1), fields>>32
		if size == 0 {
			size = 1 << 16
		}
		if offset+size > oldSize {
			return nil, errBinary
		}
		out = append(out, old[offset:offset+size]...)
	}
	if uint64(len(out)) != newSize {
		return nil, errBinary
	}
	return out, nil
}

// writeLiteral leaves errors to the writer's Flush.
func writeLiteral(w *bufio.Writer, data []byte) {
	var deflated bytes.Buffer
	z := zlib.NewWriter(&deflated)
	_, _ = z.Write(data)
	_ = z.Close()
	printf(w, "literal %d\n", len(data))
	for deflated.Len() > 0 {
		var block [len(lengthLetters)]byte
		n, _ := deflated.Read(block[:])
		line := []byte{lengthLetters[n-1]}
		for at := 0; at < n; at += 4 {
			word := binary.BigEndian.Uint32(block[at:])
			for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
				line = append(line, base85[word/unit%85])
			}
		}
		printf(w, "%s\n", line)
	}
	printf(w, "\n")
}
