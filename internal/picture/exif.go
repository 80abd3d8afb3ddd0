package picture

import (
	"bytes"
	"encoding/binary"
)

// orientations has, for each of Exif's, the matrix that turns a stored image upright.
var orientations = [9][4]float64{
	1: {1, 0, 0, 1}, 2: {-1, 0, 0, 1}, 3: {-1, 0, 0, -1}, 4: {1, 0, 0, -1},
	5: {0, 1, 1, 0}, 6: {0, -1, 1, 0}, 7: {0, -1, -1, 0}, 8: {0, 1, -1, 0},
}

// orientation returns that of a JPEG, which cameras set instead of turning the pixels, or 1.
func orientation(data []byte) int {
	const app1, startOfScan = 0xe1, 0xda
	data, isJPEG := bytes.CutPrefix(data, []byte("\xff\xd8"))
	for isJPEG && len(data) > 4 && data[0] == 0xff && data[1] != startOfScan {
		end := min(len(data), max(4, 2+int(binary.BigEndian.Uint16(data[2:]))))
		if exif, ok := bytes.CutPrefix(data[4:end], []byte("Exif\x00\x00")); ok && data[1] == app1 && len(exif) >= 8 {
			return orientationIn(exif)
		}
		data = data[end:]
	}
	return 1
}

func orientationIn(exif []byte) int {
	const tag, entrySize = 0x112, 12
	var order binary.ByteOrder = binary.BigEndian
	if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := exif[min(uint32(len(exif)-2), order.Uint32(exif[4:])):]
	for n, entries := order.Uint16(directory), directory[2:]; n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		if turn := int(order.Uint16(entries[8:])); order.Uint16(entries) == tag && turn >= 1 && turn < len(orientations) {
			return turn
		}
	}
	return 1
}
