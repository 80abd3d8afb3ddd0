package testkit

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// FilesWith returns the files below dir that hold any of the texts. It skips what it cannot
// read, so a test must also find something. Holes are not read: a disk image has gigabytes of them.
func FilesWith(dir string, texts ...string) (found []string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() && holds(path, texts) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

func holds(path string, texts []string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }() // it was only read
	data := readData(f)
	return slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(data, []byte(text)) })
}
