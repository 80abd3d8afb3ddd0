// Package statedir finds the folder in which Paddock keeps its state, and writes
// files there so that a crash leaves the old or the new.
package statedir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Default returns the folder, and makes it if it is missing.
func Default() (string, error) {
	dir := os.Getenv("PADDOCK_HOME")
	if dir == "" {
		state := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(state) {
			user, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("set PADDOCK_HOME: %w", err)
			}
			state = filepath.Join(user, ".local", "state")
		}
		dir = filepath.Join(state, "paddock")
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// Replace writes a file that only the user can read, and the folders that lead to it.
func Replace(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
