package snapblob

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/windows"
)

// lock has nothing to do: Windows does not remove a file that is open.
func lock(*os.File) error { return nil }

func removeUnlocked(name string) (gone bool, err error) {
	// An object is closed for a moment before it is renamed.
	if info, err := os.Stat(name); err != nil || filepath.Base(filepath.Dir(name))+"/" == tempPrefix && time.Since(info.ModTime()) < time.Hour {
		return false, err
	}
	if err = os.Remove(name); errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func renameOpen(f *os.File, name string) error {
	f.Close()
	return os.Rename(f.Name(), name)
}

// syncFolder has nothing to do: Windows cannot sync a folder.
func syncFolder(string) error { return nil }
