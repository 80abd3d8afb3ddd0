package snapstore

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A pack is a header, an index and up to 64 zstd frames. The header is the magic and
// then, in four bytes each, the length of every frame (zero once it is collected),
// the length and the CRC of the index, and its own CRC. The index lists the chunks,
// so that later saves can find them. A pack's name is random and never used again.
const (
	packMagic  = "PDKP\x01"
	packFrames = 64
	headerSize = int64(len(packMagic) + (packFrames+3)*4)

	frameTarget = 256 << 10
	maxFrame    = frameTarget + maxChunk
	packTarget  = 16 << 20 // before compression
	packChunks  = 1 << 15  // a pack ends with the frame that passes this number
	maxIndex    = 4 << 20
)

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		// The options are constant, so there is no error. Chunks have their own hashes.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(workers()))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxFrame), zstd.WithDecoderConcurrency(workers()))
		return d
	})
)

func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

func parsePackKey(key string) (id packID, ok bool) {
	raw, err := hex.DecodeString(strings.TrimPrefix(key, packPrefix))
	copy(id[:], raw)
	return id, err == nil && id.key() == key
}

type packHeader struct {
	frames              [packFrames]uint32
	indexSize, indexCRC uint32
}

// frameAt returns where a frame starts, or for packFrames the size of the pack.
func (h *packHeader) frameAt(frame uint8) int64 {
	at := headerSize + int64(h.indexSize)
	for _, n := range h.frames[:frame] {
		at += int64(n)
	}
	return at
}

// encodePack returns the parts of a pack. A nil frame is left out, with its chunks.
func encodePack(chunks []ref, frames [][]byte) [][]byte {
	var index encoder
	for i := range chunks {
		if c := &chunks[i]; frames[c.frame] != nil {
			index.raw(c.hash[:])
			index.number(uint64(c.frame))
			index.number(uint64(c.offset))
			index.number(uint64(c.length))
		}
	}
	header := []byte(packMagic)
	for i := range packFrames {
		var size int
		if i < len(frames) {
			size = len(frames[i])
		}
		header = binary.BigEndian.AppendUint32(header, uint32(size))
	}
	header = binary.BigEndian.AppendUint32(header, uint32(len(index.b)))
	header = binary.BigEndian.AppendUint32(header, crc32.ChecksumIEEE(index.b))
	header = binary.BigEndian.AppendUint32(header, crc32.ChecksumIEEE(header))
	return append([][]byte{header, index.b}, frames...)
}

func parseHeader(id packID, b []byte) (*packHeader, error) {
	if int64(len(b)) < headerSize || string(b[:len(packMagic)]) != packMagic ||
		crc32.ChecksumIEEE(b[:headerSize-4]) != binary.BigEndian.Uint32(b[headerSize-4:]) {
		return nil, damaged(id.key(), "has a broken header")
	}
	field := func(i int) uint32 { return binary.BigEndian.Uint32(b[len(packMagic)+4*i:]) }
	h := &packHeader{indexSize: field(packFrames), indexCRC: field(packFrames + 1)}
	for i := range h.frames {
		if h.frames[i] = field(i); h.frames[i] > 2*maxFrame || h.indexSize > maxIndex {
			return nil, damaged(id.key(), "has an impossible header")
		}
	}
	return h, nil
}

func (h *packHeader) parseIndex(id packID, b []byte) (chunks []ref, err error) {
	d := decoder{b: b, bad: crc32.ChecksumIEEE(b) != h.indexCRC}
	for len(d.b) > 0 {
		c := ref{pack: id}
		d.raw(c.hash[:])
		c.frame, c.offset, c.length = uint8(d.number(packFrames-1)), uint32(d.number(maxFrame)), uint32(d.number(maxChunk))
		chunks = append(chunks, c)
	}
	if d.bad {
		return nil, damaged(id.key(), "has a broken index")
	}
	return chunks, nil
}

func (s *Store) readPack(ctx context.Context, id packID, offset, length int64) ([]byte, error) {
	b, err := s.blobs.Read(ctx, id.key(), offset, length)
	if errors.Is(err, fs.ErrNotExist) {
		err = damaged(id.key(), "is missing")
	} else if errors.Is(err, io.EOF) { // of a connection: it must not pass for the end of a tree
		err = fmt.Errorf("read %s: %w", id.key(), io.ErrUnexpectedEOF)
	}
	return b, err
}

func (s *Store) readHeader(ctx context.Context, id packID) (*packHeader, error) {
	b, err := s.readPack(ctx, id, 0, headerSize)
	if err != nil {
		return nil, err
	}
	return parseHeader(id, b)
}

// readIndex lists the chunks of a pack that has the given size.
func (s *Store) readIndex(ctx context.Context, id packID, size int64) ([]ref, error) {
	h, err := s.readHeader(ctx, id)
	if err != nil {
		return nil, err
	}
	if h.frameAt(packFrames) != size {
		return nil, damaged(id.key(), "has the wrong size")
	}
	b, err := s.readPack(ctx, id, headerSize, int64(h.indexSize))
	if err != nil {
		return nil, err
	}
	return h.parseIndex(id, b)
}
