package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// layersOf reads layers that are parted by "|", and whose members are "folder/",
// "file=content", "symlink->target", "hardlink=>target" or "device!".
func layersOf(text string) (layers [][]imagetest.File) {
	for layer := range strings.SplitSeq(text, "|") {
		var files []imagetest.File
		for word := range strings.FieldsSeq(layer) {
			var f imagetest.File
			var ok bool
			if f.Name, f.Link, ok = strings.Cut(word, "->"); ok {
				f.Type = tar.TypeSymlink
			} else if f.Name, f.Link, ok = strings.Cut(word, "=>"); ok {
				f.Type = tar.TypeLink
			} else if f.Name, ok = strings.CutSuffix(word, "!"); ok {
				f.Type = tar.TypeChar
			} else {
				f.Name, f.Content, _ = strings.Cut(word, "=")
			}
			files = append(files, f)
		}
		layers = append(layers, files)
	}
	return layers
}

func stream(t *testing.T, ref string, opts Options) (*bytes.Buffer, error) {
	var buf bytes.Buffer
	im, err := Open(t.Context(), ref, opts)
	if err == nil {
		err = im.WriteTree(t.Context(), &buf)
	}
	if err != nil && buf.Len() > 0 {
		t.Errorf("%d bytes were written before the error %v", buf.Len(), err)
	}
	return &buf, err
}

// flatten returns an image's tree, less its root, in the form that layersOf reads.
func flatten(t *testing.T, ref string, opts Options) (string, error) {
	buf, err := stream(t, ref, opts)
	if err != nil {
		return "", err
	}
	var words []string
	for r := fstree.NewReader(buf, fstree.Limits{}); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(words[1:], " "), nil
		}
		check(t, err)
		content, err := io.ReadAll(r)
		check(t, err)
		mark := map[fstree.Kind]string{fstree.Dir: "/", fstree.File: "=", fstree.Symlink: "->", fstree.Hardlink: "=>"}[e.Kind]
		words = append(words, e.Path+mark+e.Target+string(content))
	}
}

func wantTree(t *testing.T, ref string, opts Options, want string) {
	t.Helper()
	if got, err := flatten(t, ref, opts); got != want || err != nil {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func saved(t *testing.T, layers string) string {
	return imagetest.Save(t, imagetest.Build(t, layersOf(layers)...))
}

func TestLayers(t *testing.T) {
	for name, c := range map[string][2]string{
		"later wins":                    {"a=1 d/x=1 | a=2 d/ d/y=2 |", "a=2 d/ d/x=1 d/y=2"},
		"kinds change":                  {"a/x=1 b=1 c->a | a=2 b/ c=3", "a=2 b/ c=3"},
		"whiteouts":                     {"a=1 d/e/x=1 k=1 | .wh.a .wh.d .wh.none no/.wh.x k/.wh.x", "k=1"},
		"whiteout, then again":          {"d/x=1 | .wh.d | d/y=2", "d/ d/y=2"},
		"whiteout spares its own layer": {"a=1 d/x=1 | a=2 d/y=2 .wh.a .wh.d", "a=2 d/ d/y=2"},
		"opaque":                        {"d/x=1 e=1 | d/ d/.wh..wh..opq d/y=2", "d/ d/y=2 e=1"},
		"opaque comes last":             {"d/x=1 d/s/x=1 | d/s/y=2 d/.wh..wh..opq", "d/ d/s/ d/s/y=2"},
		"opaque root":                   {"a=1 | b=2 .wh..wh..opq", "b=2"},
		"opaque over a link":            {"usr/lib/x=1 lib->usr/lib | lib/.wh..wh..opq lib/", "lib/ usr/ usr/lib/ usr/lib/x=1"},
		"through a link":                {"usr/lib/x=1 lib->usr/lib | lib/y=2 lib/.wh.x", "lib->usr/lib usr/ usr/lib/ usr/lib/y=2"},
		"through an absolute link":      {"run/ var/run->/run | var/run/p=1", "run/ run/p=1 var/ var/run->/run"},
		"link above the root":           {"a/up->../../../tmp a/up/x=1", "a/ a/up->../../../tmp tmp/ tmp/x=1"},
		"file replaces a link":          {"x=1 l->x | l=2", "l=2 x=1"},
		"absolute name":                 {"/etc/x=1 ./y=2", "etc/ etc/x=1 y=2"},
		"hard link across layers":       {"z=1 | a=>z", "a=1 z=>a"},
		"hard link outlives its target": {"a=1 b=>a c=>b | .wh.a", "b=1 c=>b"},
		"hard link keeps old content":   {"a=1 b=>a | a=2", "a=2 b=1"},
		"hard link through a link":      {"d/x=1 l->/d | y=>l/x", "d/ d/x=1 l->/d y=>d/x"},
		"hard link to a link":           {"l->/etc/passwd m=>l", "l->/etc/passwd m->/etc/passwd"},
		"device":                        {"dev/ dev/null!", "dev/"},
	} {
		t.Run(name, func(t *testing.T) { wantTree(t, saved(t, c[0]), Options{}, c[1]) })
	}
}

func TestBadLayers(t *testing.T) {
	long := strings.Repeat("d/", 1500)
	for layers, want := range map[string]string{
		"../x=1":                           `".."`,
		"a=>../../etc/passwd":              `".."`,
		"a=>/etc/passwd":                   "not a file in the image",
		"l->/etc | a=>l/passwd":            "not a file in the image",
		"d/ a=>d":                          "not a file in the image",
		"a->b b->a | a/x=1":                "too many symbolic links",
		"a=1 | a/x=1":                      `layer 2: "a/x": "a" on its path is a file`,
		"d/x=1 | d/.wh...":                 "not a clean path",
		"l->" + long + " l/" + long + "x=": "over 4095 bytes",
	} {
		_, err := flatten(t, saved(t, layers), Options{})
		wantError(t, err, want)
	}
}

func TestLimits(t *testing.T) {
	big := strings.Repeat("x", 3000)
	for layers, limits := range map[string]fstree.Limits{
		"a= b= | c= d=":                {Entries: 3},
		"a/b/c/d/e=":                   {Entries: 3},
		"a=" + big + " | a=" + big:     {Bytes: 5000},
		"a=" + big:                     {FileSize: 2999},
		"l->" + big + " l/a= l/b= l/c": {NameBytes: 8000},
	} {
		ref := saved(t, layers)
		if _, err := flatten(t, ref, Options{Limits: limits}); !errors.Is(err, fstree.ErrLimit) {
			t.Errorf("%.30s: %v", layers, err)
		}
		_, err := flatten(t, ref, Options{})
		check(t, err)
	}
}

func TestOwnersAndModes(t *testing.T) {
	buf, err := stream(t, imagetest.Save(t, imagetest.Build(t,
		[]imagetest.File{{Name: "./", Mode: 0o711}, {Name: "d/", Mode: 0o700, Owner: 7}, {Name: "e/"}},
		[]imagetest.File{{Name: "d/.wh..wh..opq"}, {Name: "d/su", Mode: 0o4750, Owner: 100000}, {Name: "e/", Mode: 0o1777, Owner: 8}},
	)), Options{})
	check(t, err)
	r := fstree.NewReader(buf, fstree.Limits{})
	for _, want := range []string{". 711 0 0", "d 700 7 7", "d/su 4750 100000 100000", "e 1777 8 8"} {
		e, err := r.Next()
		if got := fmt.Sprintf("%s %o %d %d", e.Path, e.Mode, e.UID, e.GID); got != want || e.Opaque || e.ModTime != 17e17 || err != nil {
			t.Errorf("got %+v (%v), want %s", e, err, want)
		}
	}
}

// Whatever the layers hold, the stream is in order and never writes through a link.
func TestRandomLayers(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	path := func(names string) string {
		parts := make([]string, 1+rng.IntN(3))
		for i := range parts {
			parts[i] = strings.Fields(names)[rng.IntN(len(strings.Fields(names)))]
		}
		return strings.Join(parts, "/")
	}
	accepted := 0
	for range 3000 {
		tr := newTree(fstree.Limits{})
		var err error
		for range 3 {
			var members []member
			for range 3 {
				e := fstree.Entry{Path: path("a b c"), Kind: []fstree.Kind{fstree.File, fstree.Dir, fstree.Dir, fstree.Symlink, fstree.Symlink, fstree.Whiteout}[rng.IntN(6)]}
				if e.Opaque = e.Kind == fstree.Dir && rng.IntN(3) == 0; e.Kind == fstree.Symlink {
					e.Target = []string{"", "/"}[rng.IntN(2)] + path("a b c .. .")
				}
				members = append(members, member{Entry: e})
			}
			err = errors.Join(err, tr.apply(t.Context(), members))
		}
		if err != nil {
			continue
		}
		accepted++
		last, folders := "", map[string]bool{".": true}
		check(t, tr.walk(func(e fstree.Entry, _ int64) error {
			if parent, _ := fstree.Split(e.Path); !folders[parent] || e.Kind == fstree.Whiteout || last != "" && fstree.Compare(last, e.Path) >= 0 {
				return fmt.Errorf("%+v follows %q", e, last)
			}
			last, folders[e.Path] = e.Path, e.Kind == fstree.Dir
			return e.Validate()
		}))
	}
	if accepted < 500 {
		t.Errorf("only %d images were accepted", accepted)
	}
}

func TestBusyboxRunsWithProgress(t *testing.T) {
	var steps []string
	var last, calls int64
	buf, err := stream(t, imagetest.Busybox(t, imagetest.File{Name: "bin/note", Content: "hello"}), Options{Progress: func(text string, done, total int64) {
		if calls++; done == total {
			steps = append(steps, text)
		} else if done != 0 && done <= last || done > total {
			t.Errorf("%s: %d of %d after %d", text, done, total, last)
		}
		last = done
	}})
	check(t, err)
	if !slices.Equal(steps, []string{"Reading the layers", "Unpacking"}) || calls < 5 {
		t.Errorf("%d calls ended the steps %q", calls, steps)
	}
	dir := t.TempDir()
	check(t, fstree.Unpack(t.Context(), buf, dir, fstree.UnpackOptions{}))
	if out, err := exec.Command(filepath.Join(dir, "bin/cat"), filepath.Join(dir, "usr/bin/note")).Output(); string(out) != "hello" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	im, err := Open(ctx, saved(t, "a=1"), Options{Progress: func(string, int64, int64) { cancel() }})
	check(t, err)
	if err := im.WriteTree(ctx, io.Discard); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
