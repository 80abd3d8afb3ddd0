package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// checkHostPath refuses a path with a link anywhere in it. A source is often in a
// folder that others wrote, where a link could lead to any file of the user's.
func (j *job) checkHostPath(path string) (fs.FileInfo, error) {
	if !j.Access.Paths {
		return nil, refusal("a path on the host")
	}
	for p := path; p != filepath.Dir(p); p = filepath.Dir(p) {
		if target, err := os.Readlink(p); err == nil {
			return nil, fmt.Errorf("%s is a link to %q, and links are not followed: give the real path", p, target)
		}
	}
	return os.Lstat(path)
}

func (j *job) local(ctx context.Context) error {
	src := j.entry.fields["src"]
	info, err := j.checkHostPath(src)
	switch wantFile := kinds[j.entry.kind].file; {
	case err != nil:
		return err
	case wantFile && info.IsDir():
		return fmt.Errorf("%s is a folder: use local_dir", src)
	case !wantFile && !info.IsDir():
		return fmt.Errorf("%s is not a folder: use local_file", src)
	}
	var options fstree.PackOptions
	for _, hidden := range j.Hidden {
		hidden, _ = filepath.Abs(hidden) // what cannot be resolved is not there to hide
		hidden, _ = filepath.EvalSymlinks(hidden)
		if rel, err := filepath.Rel(src, hidden); err == nil && filepath.IsLocal(rel) {
			options.Exclude = append(options.Exclude, filepath.ToSlash(rel))
		}
	}
	// The job has a meter of its own, which names the caller's limits.
	options.Limits = fstree.Limits{Entries: j.Limits.Files + 1, Bytes: 1 << 62}

	r, w := io.Pipe()
	packed := make(chan error)
	go func() {
		err := fstree.Pack(ctx, w, src, options)
		w.CloseWithError(err)
		packed <- err
	}()
	err = j.addTree(fstree.NewReader(r, options.Limits))
	r.CloseWithError(errStopped)
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, errStopped) {
		return fmt.Errorf("%s: %w", src, packErr)
	}
	return err
}

var errStopped = errors.New("stopped")

// addTree adds a packed folder or file. Hard links become copies, since their other
// name may be one that snapshots leave out.
func (j *job) addTree(source fstree.Source) error {
	seen := map[string]*item{}
	for {
		e, err := source.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		e.UID, e.GID = 0, 0
		it := &item{Entry: e}
		if e.Kind == fstree.Hardlink {
			*it = *seen[e.Target]
			it.Path = e.Path
		}
		if seen[e.Path] = it; e.Kind == fstree.File {
			err = j.addFile(it, source)
		} else {
			err = j.add(it)
		}
		if err != nil {
			return err
		}
	}
}
