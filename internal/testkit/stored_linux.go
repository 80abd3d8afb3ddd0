package testkit

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func readData(f *os.File) (data []byte) {
	for end := int64(0); ; {
		start, err := f.Seek(end, unix.SEEK_DATA)
		if err == nil {
			end, err = f.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return data
		}
		part, _ := io.ReadAll(io.NewSectionReader(f, start, end-start))
		data = append(data, part...)
	}
}
