package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// A local is an image in a folder or a tarball.
type local struct {
	path   string
	choice string // which of several images, or ""
	files  files  // once open
}

// files is the inside of a folder or a tarball. No name leads out of it.
type files interface {
	open(name string) (content io.ReadCloser, size int64, err error)
	close()
}

func parseLocal(ref string) (local, bool) {
	l := local{path: ref}
	if i := strings.LastIndexByte(ref, '#'); i >= 0 {
		if _, err := os.Stat(ref); err != nil {
			l.path, l.choice = ref[:i], ref[i+1:]
		}
	}
	first, _, _ := strings.Cut(filepath.ToSlash(l.path), "/")
	tarball := slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz", ".tar.zst"}, func(end string) bool { return strings.HasSuffix(l.path, end) })
	if !tarball && first != "." && first != ".." && !filepath.IsAbs(l.path) {
		return l, false
	}
	if abs, err := filepath.Abs(l.path); err == nil {
		l.path = abs
	}
	return l, true
}

func (l local) identify() (key, stamp string, err error) {
	info, err := os.Stat(l.path)
	if err != nil {
		return "", "", err
	}
	if info.IsDir() {
		if info, err = os.Stat(filepath.Join(l.path, "manifest.json")); err != nil {
			info, err = os.Stat(filepath.Join(l.path, "index.json"))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return "", "", errNoImage
		} else if err != nil {
			return "", "", err
		}
	}
	if !info.Mode().IsRegular() {
		return "", "", errors.New("it is neither a file nor a folder: save it to a file first")
	}
	return l.path + "\x00" + l.choice, fmt.Sprint(info.Size(), info.ModTime().UnixNano(), " ", changeStamp(info)), nil
}

var errNoImage = errors.New("it has no manifest.json or index.json: write it with `docker save`, not `docker export`, or as an OCI layout")

func (l local) open(ctx context.Context, opts Options) (store, error) {
	info, err := os.Stat(l.path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		l.files, err = openFolder(l.path)
	} else {
		l.files, err = openTarball(ctx, l.path, opts)
	}
	return l, err
}

func (l local) close() { l.files.close() }

func (l local) blob(_ context.Context, b blob) (io.ReadCloser, error) {
	if b.Name == "" {
		b.Name = "blobs/" + strings.Replace(b.Digest, ":", "/", 1)
	}
	content, _, err := l.member(b.Name)
	return content, err
}

func (l local) member(name string) (io.ReadCloser, int64, error) {
	content, size, err := l.files.open(name)
	if err != nil {
		if inner, ok := errors.AsType[*fs.PathError](err); ok {
			err = inner.Err // without the name unquoted
		}
		return nil, 0, fmt.Errorf("open %.200q in it: %w", name, err)
	}
	return content, size, nil
}

// describe prefers Docker's list to the OCI index that newer versions write beside
// it, which may name images that were not saved.
func (l local) describe(ctx context.Context) (*description, error) {
	data, err := opener(l.blob).load(ctx, "manifest.json", blob{Name: "manifest.json"})
	if err == nil {
		return l.describeSaved(ctx, data)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	data, err = opener(l.blob).load(ctx, "index.json", blob{Name: "index.json"})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoImage
	} else if err != nil {
		return nil, err
	}
	var index document
	if err := decode("index.json", data, &index); err != nil {
		return nil, err
	}
	// Entries that differ only in their platform are one image.
	index.Manifests, err = pick(index.Manifests, l.choice, func(d descriptor) (string, []string) {
		names := []string{d.Annotations["org.opencontainers.image.ref.name"], d.Annotations["io.containerd.image.name"]}
		if d.Platform != nil && names[0]+names[1] == "" {
			return "", names
		}
		return d.Digest, names
	})
	if err != nil {
		return nil, err
	}
	return follow(ctx, index, l.blob, l.blob)
}

func (l local) describeSaved(ctx context.Context, data []byte) (*description, error) {
	type saved struct {
		Config           string
		RepoTags, Layers []string
	}
	var images []saved
	if err := decode("manifest.json", data, &images); err != nil {
		return nil, err
	}
	images, err := pick(images, l.choice, func(s saved) (string, []string) { return s.Config, s.RepoTags })
	if err != nil {
		return nil, err
	}
	config := blob{Name: images[0].Config}
	// Docker and its imitators name this file by its digest.
	if digest := "sha256:" + strings.TrimPrefix(strings.TrimSuffix(path.Base(config.Name), ".json"), "sha256:"); validDigest(digest) {
		config.Digest = digest
	}
	var layers []blob
	for _, file := range images[0].Layers[:min(len(images[0].Layers), maxLayers+1)] {
		content, size, err := l.member(file)
		if err != nil {
			return nil, err
		}
		content.Close()
		layers = append(layers, blob{Name: file, Size: size})
	}
	return configure(ctx, config, layers, l.blob)
}

// pick returns the entries of the one image that is chosen, or that there is.
func pick[T any](entries []T, choice string, about func(T) (identity string, names []string)) ([]T, error) {
	var picked []T
	var all []string
	identities := map[string]bool{}
	for _, entry := range entries {
		identity, names := about(entry)
		names = slices.DeleteFunc(slices.Clone(names), func(n string) bool { return n == "" })
		all = append(all, names...)
		if choice == "" || slices.ContainsFunc(names, func(n string) bool { return sameName(n, choice) }) {
			picked, identities[identity] = append(picked, entry), true
		}
	}
	switch {
	case len(entries) == 0:
		return nil, errors.New("it lists no image")
	case picked == nil:
		return nil, fmt.Errorf("it has no image of that name, only: %s", list(all))
	case choice == "" && len(identities) > 1:
		return nil, fmt.Errorf("it has several images: add # and one of these names to the path: %s", list(all))
	}
	return picked, nil
}

// sameName knows that "app" is short for "docker.io/library/app:latest".
func sameName(a, b string) bool {
	x, errA := name.ParseReference(a)
	y, errB := name.ParseReference(b)
	return a == b || errA == nil && errB == nil && x.Name() == y.Name()
}
