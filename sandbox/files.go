package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// FileInfo describes a file in a sandbox.
type FileInfo struct {
	Name     string
	Size     int64
	Mode     fs.FileMode
	ModTime  time.Time
	UID, GID int
	// Target is what a symbolic link holds.
	Target string
}

// absolute leaves ".." and links for the sandbox to resolve.
func absolute(path string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("the path is empty")
	case strings.ContainsRune(path, 0):
		return "", fmt.Errorf("the path %q holds a NUL", path)
	case path[0] != '/':
		path = Workspace + "/" + path
	}
	if len(path) > fstree.MaxPath {
		return "", fmt.Errorf("the path has %d bytes, and the limit is %d", len(path), fstree.MaxPath)
	}
	return path, nil
}

// look is onMachine for work on a path that has a result.
func look[T any](ctx context.Context, s *Sandbox, path string, work func(m *machine, path string) (T, error)) (v T, err error) {
	if path, err = absolute(path); err == nil {
		err = s.onMachine(ctx, func(m *machine) (err error) {
			v, err = work(m, path)
			return err
		})
	}
	return v, err
}

// changePath is change for work on a path, which is a step.
func (s *Sandbox) changePath(ctx context.Context, path string, work func(m *machine, path string) error) error {
	path, err := absolute(path)
	if err != nil {
		return err
	}
	var on *machine
	err = s.change(ctx, func(m *machine) error {
		on = m
		return work(m, path)
	})
	if err != nil {
		return err
	}
	return s.tell(s.afterStep(ctx, on, nil))
}

// Open reads a regular file of any size. The context also bounds the reading.
//
// Here and in the other methods, a relative path starts at [Workspace], paths and
// links resolve inside the sandbox, and errors match those of package fs.
func (s *Sandbox) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return look(ctx, s, path, func(m *machine, path string) (io.ReadCloser, error) {
		r, err := m.Open(ctx, path)
		if err != nil {
			return nil, err
		}
		return &fileReader{s, m, r}, nil
	})
}

type fileReader struct {
	s *Sandbox
	m *machine
	io.ReadCloser
}

func (r *fileReader) Read(b []byte) (n int, err error) {
	failure := r.s.callOn(r.m, func() error {
		if n, err = r.ReadCloser.Read(b); err == io.EOF {
			return nil
		}
		return err
	})
	if failure != nil {
		return n, failure
	}
	return n, err
}

// ReadFile returns the content of a file of up to Limits.Output bytes.
func (s *Sandbox) ReadFile(ctx context.Context, path string) ([]byte, error) {
	r, err := s.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, s.limits.Output+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > s.limits.Output {
		return nil, fmt.Errorf("read %s: %w", path, s.limits.exceeded(LimitOutput))
	}
	return data, nil
}

// Write makes or replaces a file, and the folders that lead to it. If it fails, the
// old content is still there. With a mode of zero, a file keeps its mode or gets 0644.
// If the context ends, a read of content may still be under way when Write returns.
func (s *Sandbox) Write(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error {
	if mode&^fs.ModePerm != 0 {
		return fmt.Errorf("write %s: the mode %v has more than permissions", path, mode)
	}
	return s.changePath(ctx, path, func(m *machine, path string) error { return m.Write(ctx, path, content, mode) })
}

// WriteFile is Write for content in memory, with a mode of zero.
func (s *Sandbox) WriteFile(ctx context.Context, path string, content []byte) error {
	return s.Write(ctx, path, bytes.NewReader(content), 0)
}

// Stat describes a file, following a link.
func (s *Sandbox) Stat(ctx context.Context, path string) (FileInfo, error) {
	return look(ctx, s, path, func(m *machine, path string) (FileInfo, error) { return m.Stat(ctx, path, true) })
}

// Lstat describes a file, or the link itself.
func (s *Sandbox) Lstat(ctx context.Context, path string) (FileInfo, error) {
	return look(ctx, s, path, func(m *machine, path string) (FileInfo, error) { return m.Stat(ctx, path, false) })
}

// List describes the members of a folder, up to 200,000, as Lstat does, sorted by name.
func (s *Sandbox) List(ctx context.Context, path string) ([]FileInfo, error) {
	infos, err := look(ctx, s, path, func(m *machine, path string) ([]FileInfo, error) { return m.List(ctx, path) })
	slices.SortFunc(infos, func(a, b FileInfo) int { return strings.Compare(a.Name, b.Name) })
	return infos, err
}

// MakeDir makes a folder and those that lead to it. One that exists is no error.
func (s *Sandbox) MakeDir(ctx context.Context, path string) error {
	return s.changePath(ctx, path, func(m *machine, path string) error { return m.MakeDir(ctx, path) })
}

// Move gives a file or folder a new path, replacing a file that has it, and makes
// the folders that lead there.
func (s *Sandbox) Move(ctx context.Context, from, to string) error {
	to, err := absolute(to)
	if err != nil {
		return err
	}
	return s.changePath(ctx, from, func(m *machine, from string) error { return m.Move(ctx, from, to) })
}

// Remove deletes a file, a link or an empty folder.
func (s *Sandbox) Remove(ctx context.Context, path string) error {
	return s.changePath(ctx, path, func(m *machine, path string) error { return m.Remove(ctx, path, false) })
}

// RemoveAll deletes a path and all below it. One that does not exist is no error.
func (s *Sandbox) RemoveAll(ctx context.Context, path string) error {
	return s.changePath(ctx, path, func(m *machine, path string) error { return m.Remove(ctx, path, true) })
}
