package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	dockertar "github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func build(t *testing.T, layers string) v1.Image { return imagetest.Build(t, layersOf(layers)...) }

func file(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "image")
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

func gzipped(data []byte) []byte {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	must(w.Write(data))
	_ = w.Close()
	return buf.Bytes()
}

func zstandard(data []byte) []byte { return must(zstd.NewWriter(nil)).EncodeAll(data, nil) }

// ociLayout writes images under the names "a", "b" and so on.
func ociLayout(t *testing.T, images ...v1.Image) string {
	dir := must(layout.Write(t.TempDir(), empty.Index))
	for i, img := range images {
		check(t, dir.AppendImage(img, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": string(rune('a' + i))})))
	}
	return string(dir)
}

func tarOf(t *testing.T, dir string) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	check(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))
	return buf.Bytes()
}

// handMade returns an archive with the image's configuration and the given layer files.
func handMade(t *testing.T, img v1.Image, layers []string, files ...imagetest.File) string {
	manifest := must(json.Marshal([]any{map[string]any{"Config": "config.json", "Layers": layers}}))
	return file(t, imagetest.Tar(t, append(files,
		imagetest.File{Name: "manifest.json", Content: string(manifest)},
		imagetest.File{Name: "config.json", Content: string(must(img.RawConfigFile()))})...))
}

func TestLocalForms(t *testing.T) {
	img := build(t, "a=1 | b=2 | a=1")
	docker, oci := must(os.ReadFile(imagetest.Save(t, img))), ociLayout(t, img)
	nested := must(layout.Write(t.TempDir(), mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: platforms(t, img)})))
	for form, ref := range map[string]string{
		"docker save":         file(t, docker),
		"docker save, gzip":   file(t, gzipped(docker)),
		"docker save, zstd":   file(t, zstandard(docker)),
		"OCI folder":          oci,
		"OCI tarball":         file(t, tarOf(t, oci)),
		"OCI tarball, gzip":   file(t, gzipped(tarOf(t, oci))),
		"OCI, many platforms": string(nested),
		"OCI, flat platforms": string(must(layout.Write(t.TempDir(), platforms(t, img)))),
		"plain, zstd and linked layers": handMade(t, img, []string{"1/layer.tar", "2/layer.tar", "3/layer.tar"},
			imagetest.File{Name: "./1/layer.tar", Content: string(imagetest.Tar(t, layersOf("a=1")[0]...))},
			imagetest.File{Name: "2/layer.tar", Content: string(zstandard(imagetest.Tar(t, layersOf("b=2")[0]...)))},
			imagetest.File{Name: "3/layer.tar", Type: tar.TypeSymlink, Link: "../1/layer.tar"}),
	} {
		t.Run(form, func(t *testing.T) {
			opts := Options{CacheDir: filepath.Join(t.TempDir(), "new")}
			for range 2 { // the second is from the record
				im, err := Open(t.Context(), ref, opts)
				check(t, err)
				if im.ID != must(img.ConfigName()).Hex || !slices.Equal(im.Env, imagetest.Env) {
					t.Errorf("ID %s, Env %q", im.ID, im.Env)
				}
				wantTree(t, ref, opts, "a=1 b=2")
			}
			if left := must(os.ReadDir(opts.CacheDir)); len(left) != 1 {
				t.Errorf("the cache has %v", left)
			}
		})
	}
}

func TestSeveralImages(t *testing.T) {
	a, b := build(t, "a=1"), build(t, "b=2")
	docker := filepath.Join(t.TempDir(), "both#1.tar")
	check(t, dockertar.MultiRefWriteToFile(docker, map[name.Reference]v1.Image{name.MustParseReference("a:latest"): a, name.MustParseReference("b:latest"): b}))
	opts := Options{CacheDir: t.TempDir()}
	for _, ref := range []string{docker, ociLayout(t, a, b)} {
		wantTree(t, ref+"#a", opts, "a=1")
		wantTree(t, ref+"#b", opts, "b=2")
		_, err := Open(t.Context(), ref, opts)
		wantError(t, err, `add # and one of these names to the path: "a`)
		_, err = Open(t.Context(), ref+"#c", opts)
		wantError(t, err, "no image of that name")
	}
}

func TestArchiveIsReadAgainOnlyWhenChanged(t *testing.T) {
	testkit.NeedLinux(t)
	reads := 0
	opts := Options{CacheDir: t.TempDir(), Progress: func(_ string, done, _ int64) {
		if done == 0 {
			reads++
		}
	}}
	ref := file(t, gzipped(must(os.ReadFile(saved(t, "a=1")))))
	open := func(want int) {
		t.Helper()
		if must(Open(t.Context(), ref, opts)); reads != want {
			t.Errorf("it was read %d times, want %d", reads, want)
		}
	}
	open(1)
	open(1)
	record := must(filepath.Glob(filepath.Join(opts.CacheDir, "refs", "*")))[0]
	good := string(must(os.ReadFile(record)))
	for i, bad := range []string{good[:40], strings.Replace(good, `"version":1`, `"version":2`, 1), strings.Replace(good, `"id":"`, `"id":"../`, 1)} {
		check(t, os.WriteFile(record, []byte(bad), 0o600))
		open(2 + i)
	}

	// As from a reproducible build: the same size and time.
	ref = filepath.Join(t.TempDir(), "built.tar")
	for _, tree := range []string{"a=1", "a=2"} {
		check(t, os.Rename(saved(t, tree), ref))
		check(t, os.Chtimes(ref, time.Unix(1, 0), time.Unix(1, 0)))
		wantTree(t, ref, opts, tree)
	}
}

func TestBadArchives(t *testing.T) {
	img := build(t, "a=1")
	docker, layer := must(os.ReadFile(imagetest.Save(t, img))), imagetest.Tar(t, layersOf("a=1")[0]...)
	outside := file(t, layer)
	edited := func(edit func(*v1.ConfigFile)) string {
		config := must(img.ConfigFile()).DeepCopy()
		edit(config)
		return imagetest.Save(t, must(mutate.ConfigFile(img, config)))
	}
	withBlob := func(hash v1.Hash, replace func(path string) error) string {
		dir := ociLayout(t, img)
		path := filepath.Join(dir, "blobs", "sha256", hash.Hex)
		check(t, errors.Join(os.Remove(path), replace(path)))
		return dir
	}
	withIndex := func(text string) string {
		return file(t, imagetest.Tar(t, imagetest.File{Name: "index.json", Content: text}))
	}
	layerDigest := must(must(img.Layers())[0].Digest())
	for ref, want := range map[string]string{
		"":                                    "1 to 4096 bytes",
		"Not A Name":                          "is neither",
		t.TempDir():                           "no manifest.json or index.json",
		file(t, layer):                        "not `docker export`",
		file(t, []byte("FROM scratch")):       "not a tarball",
		file(t, docker[:600]):                 "cut short",
		file(t, gzipped(docker)[:300]):        "cut short",
		withIndex("{"):                        "index.json is damaged",
		withIndex("{}"):                       "lists no image",
		withIndex(strings.Repeat(" ", 9<<20)): "has over 8388608 bytes",

		withIndex(`{"manifests":[{"digest":"sha256:../../x"}]}`):                    "not a SHA-256 digest",
		file(t, bytes.Replace(docker, []byte("IMAGE=yes"), []byte("IMAGE=not"), 1)): "the configuration is damaged",
		edited(func(c *v1.ConfigFile) { c.OS = "windows" }):                         `it is for "windows/`,
		edited(func(c *v1.ConfigFile) { c.Config.Env = []string{"A=\x00"} }):        "not NAME=VALUE",

		handMade(t, img, nil):               "has 0 layers and its configuration 1",
		handMade(t, img, []string{outside}): "does not exist",
		handMade(t, img, []string{"l"}, imagetest.File{Name: "l", Type: tar.TypeSymlink, Link: outside}):                     "does not exist",
		handMade(t, img, []string{"l"}, imagetest.File{Name: "l", Type: tar.TypeSymlink, Link: "l"}):                         "not a regular file",
		handMade(t, img, []string{"l"}, imagetest.File{Name: "l", Content: string(imagetest.Tar(t, layersOf("a=2")[0]...))}): "layer 1: its content is damaged",

		withBlob(layerDigest, func(path string) error { return os.Symlink(outside, path) }):                      "escapes",
		withBlob(layerDigest, func(path string) error { return os.WriteFile(path, zstandard(layer), 0o600) }):    "layer 1: it is damaged",
		withBlob(must(img.Digest()), func(path string) error { return os.WriteFile(path, []byte("{}"), 0o600) }): "the manifest is damaged",
	} {
		_, err := flatten(t, ref, Options{})
		wantError(t, err, want)
	}
	if _, err := Open(t.Context(), "absent.tar", Options{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file: %v", err)
	}
	if _, err := Open(t.Context(), file(t, gzipped(make([]byte, 1<<20))), Options{Limits: fstree.Limits{Bytes: 1 << 16}}); !errors.Is(err, fstree.ErrLimit) {
		t.Errorf("an archive that expands: %v", err)
	}
}

// A damaged archive gives an error or the right tree, never another.
func TestRandomDamage(t *testing.T) {
	img := build(t, "a=1 d/x=2 | .wh.a b=3")
	rng := rand.New(rand.NewPCG(3, 4))
	for _, whole := range [][]byte{must(os.ReadFile(imagetest.Save(t, img))), tarOf(t, ociLayout(t, img))} {
		ref, refused := file(t, nil), 0
		for range 300 {
			data := slices.Clone(whole)
			data[rng.IntN(len(data))] ^= 1 << rng.IntN(8)
			check(t, os.WriteFile(ref, data, 0o600))
			if got, err := flatten(t, ref, Options{}); err != nil {
				refused++
			} else if got != "b=3 d/ d/x=2" {
				t.Fatalf("got %q", got)
			}
		}
		if refused == 0 {
			t.Error("no damage was noticed")
		}
	}
}

func TestLocalOrRegistry(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, errors.Join(os.Mkdir("python", 0o700), os.Rename(ociLayout(t, build(t, "a=1")), "built")))
	for ref, want := range map[string]bool{"python": false, "python:3.12": false, "example.test:5000/a/b": false, "built:1": false, "./built": true, "../x": true, "out/a.tar.gz#b": true} {
		from, err := parse(ref)
		if _, got := from.(local); got != want || err != nil {
			t.Errorf("%s: local is %v (%v)", ref, got, err)
		}
	}
	_, err := parse("built")
	wantError(t, err, `write "./built"`)
}
