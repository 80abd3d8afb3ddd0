package home

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/statedir"
)

// recordVersion is the version of the format of every [Record].
const recordVersion = 1

// Record names a JSON file that only the user can read, by its path in the folder.
// Its readers see one whole version of it or another.
type Record string

type envelope struct {
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"`
}

func (r Record) path() (string, error) {
	dir, err := Dir()
	return filepath.Join(dir, filepath.FromSlash(string(r))+".json"), err
}

// Read decodes the record into dst. Its errors quote none of the content, and
// match fs.ErrNotExist if there is no record.
func (r Record) Read(dst any) error {
	path, err := r.path()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var e envelope
	if json.Unmarshal(data, &e) != nil || e.Version == recordVersion && json.Unmarshal(e.Data, dst) != nil {
		return fmt.Errorf("%s is damaged", path)
	}
	if e.Version != recordVersion {
		return fmt.Errorf("%s has format %d, and this paddock reads format %d", path, e.Version, recordVersion)
	}
	return nil
}

// Write replaces the record.
func (r Record) Write(v any) error {
	path, err := r.path()
	if err != nil {
		return err
	}
	data, err := json.Marshal(v)
	if err == nil {
		data, err = json.Marshal(envelope{recordVersion, data})
	}
	if err != nil {
		return err
	}
	return statedir.Replace(path, append(data, '\n'))
}

// Remove deletes the record if it can.
func (r Record) Remove() {
	if path, err := r.path(); err == nil {
		os.Remove(path)
	}
}

// Writable reports whether the folder can be made and written to.
func Writable() bool {
	dir, err := Dir()
	if err != nil {
		return false
	}
	f, err := os.CreateTemp(dir, ".new-")
	if err != nil {
		return false
	}
	f.Close()
	return os.Remove(f.Name()) == nil
}
