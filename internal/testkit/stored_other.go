//go:build !linux

package testkit

import (
	"io"
	"os"
)

func readData(f *os.File) []byte {
	data, _ := io.ReadAll(f)
	return data
}
