// Package home is the folder in which the command line keeps its state.
package home

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/seal"
	"github.com/paddock-sandbox/paddock/internal/statedir"
	"github.com/paddock-sandbox/paddock/internal/textfile"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/sqlitestore"
)

const (
	// keyPrefix gives each line of the key file its format's version.
	keyPrefix = "paddock-key-1:"
	audience  = "paddock"
)

// Dir returns the folder, and makes it if it is missing.
func Dir() (string, error) { return statedir.Default() }

// Continuations opens the keys and the database, making them on first use. The
// caller closes the store.
func Continuations(ctx context.Context) (script.ContinuationConfig, *sqlitestore.Store, error) {
	config := script.ContinuationConfig{Audience: audience}
	dir, err := Dir()
	if err == nil {
		config.Keys, err = Keys(filepath.Join(dir, "keys"))
	}
	if err != nil {
		return config, nil, err
	}
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "paddock.db"))
	config.Store = store
	return config, store, err
}

// Keys reads a file of sealing keys, which it makes on first use.
func Keys(path string) (keys [][]byte, err error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createKey(path); err == nil {
			f, err = os.Open(path)
		}
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := textfile.Read(f, 64<<10)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, word := range strings.Fields(string(text)) {
		encoded, ok := strings.CutPrefix(word, keyPrefix)
		key, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil || len(key) < seal.MinKeySize {
			return nil, fmt.Errorf("%s: key %d is not %q and at least %d bytes in base64", path, i+1, keyPrefix, seal.MinKeySize)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key: remove it to have one made", path)
	}
	return keys, nil
}

// createKey links a finished file into place, so that of several first uses at
// once one key wins, and nobody reads half of it.
func createKey(path string) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".keys-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	key := make([]byte, seal.MinKeySize)
	rand.Read(key)
	_, err = fmt.Fprintln(f, keyPrefix+base64.StdEncoding.EncodeToString(key))
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
