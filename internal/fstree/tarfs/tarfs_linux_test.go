package tarfs

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

var must = treetest.Must

func run(t *testing.T, input []byte, program string, args ...string) []byte {
	t.Helper()
	_, err := exec.LookPath(program)
	testkit.Need(t, err == nil, program)
	cmd := exec.Command(program, args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return out
}

func archive(t testing.TB, headers ...tar.Header) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		must(t, w.WriteHeader(&h))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
		must(t, err)
	}
	must(t, w.Close())
	return b.Bytes()
}

// summary gives each entry as its kind and path.
func summary(t *testing.T, tarball []byte, opts Options) (lines []string, err error) {
	var b bytes.Buffer
	if err := ToStream(t.Context(), &b, bytes.NewReader(tarball), opts); err != nil {
		return nil, err
	}
	for r := fstree.NewReader(&b, fstree.Limits{}); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines, nil
		}
		must(t, err)
		if lines = append(lines, strings.TrimSpace(e.Kind.String()+" "+e.Path+" "+e.Target)); e.Opaque {
			lines[len(lines)-1] += " " + e.FileMode().String()
		}
	}
}

func TestBothWaysWithGNUTar(t *testing.T) {
	from := treetest.Dir(t)
	treetest.Change(t, from, rand.New(rand.NewPCG(3, 3)), 150)
	want := treetest.Describe(t, from)
	for _, sparse := range []string{"0.1", "1.0"} {
		var b bytes.Buffer
		tarball := run(t, nil, "tar", "-c", "--format=posix", "--sparse", "--sparse-version="+sparse, "-C", from, ".")
		must(t, ToStream(t.Context(), &b, bytes.NewReader(tarball), Options{}))
		to := treetest.Dir(t)
		must(t, fstree.Unpack(t.Context(), &b, to, fstree.UnpackOptions{Owners: fstree.KeepOwners, KeepSetID: true, SetRoot: true}))
		treetest.Equal(t, to, want)
	}
	var stream, tarball bytes.Buffer
	must(t, fstree.Pack(t.Context(), &stream, from, fstree.PackOptions{}))
	must(t, Write(t.Context(), &tarball, fstree.NewReader(&stream, fstree.Limits{}), Options{}))
	to := treetest.Dir(t)
	run(t, tarball.Bytes(), "tar", "-xp", "--numeric-owner", "-C", to)
	treetest.Equal(t, to, want)
}

func TestFormatsAndCompressions(t *testing.T) {
	dir := t.TempDir()
	treetest.Write(t, dir, map[string]string{"BZh9": treetest.Noise(1, 3000)})
	run(t, nil, "truncate", "-s", "1M", dir+"/BZh9")
	check := func(name string, tarball []byte) {
		if got, err := summary(t, tarball, Options{}); err != nil || !slices.Equal(got, []string{"file BZh9"}) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
	for _, flags := range [][]string{{"--format=v7"}, {"--format=ustar"}, {"--format=gnu", "--sparse"}, {"--label=volume"}} {
		check(flags[0], run(t, nil, "tar", append(flags, "-c", "-C", dir, "BZh9")...))
	}
	for _, program := range []string{"gzip", "zstd", "bzip2"} {
		tarball := run(t, run(t, nil, "tar", "-c", "-C", dir, "BZh9"), program)
		check(program, tarball)
		if _, err := summary(t, tarball[:len(tarball)-2], Options{}); !errors.Is(err, fstree.ErrInvalid) {
			t.Errorf("%s, cut: %v", program, err)
		}
		tarball[len(tarball)/2] ^= 1
		if _, err := summary(t, tarball, Options{}); !errors.Is(err, fstree.ErrInvalid) {
			t.Errorf("%s, changed: %v", program, err)
		}
	}
}

var odd = []tar.Header{
	{Name: "/abs//path", Size: 700}, {Name: "./d/", Typeflag: tar.TypeDir, Mode: 0o700}, {Name: "null", Typeflag: tar.TypeChar},
	{Name: "h", Typeflag: tar.TypeLink, Linkname: "/abs/path"}, {Name: "h", Typeflag: tar.TypeLink, Linkname: "./h"},
	{Name: "d/.wh.gone"}, {Name: "d/.wh..wh..opq"},
}

func TestNamesAndWhiteouts(t *testing.T) {
	common := []string{"file abs/path", "folder d", "hard link h abs/path"}
	got, err := summary(t, archive(t, odd...), Options{})
	if err != nil || !slices.Equal(got, append(common, "file d/.wh.gone", "file d/.wh..wh..opq")) {
		t.Errorf("plain: %q, %v", got, err)
	}
	want := append(common, "whiteout d/gone", "folder d drwx------")
	layer, err := NewReader(t.Context(), bytes.NewReader(archive(t, odd...)), Options{Layer: true})
	must(t, err)
	var again bytes.Buffer
	must(t, Write(t.Context(), &again, layer, Options{Layer: true}))
	got, err = summary(t, again.Bytes(), Options{Layer: true})
	if err != nil || !slices.Equal(slices.Delete(got, 4, 5), want) { // the folder comes again before its mark
		t.Errorf("layer: %q, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	whole := archive(t, odd...)
	huge := bytes.Buffer{}
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 40}))
	extended := archive(t, tar.Header{Name: strings.Repeat("n", 300)})[:1024]
	for cause, tarball := range map[string][]byte{
		`"../x"`:                 archive(t, tar.Header{Name: "../x"}),
		`"a/../../x"`:            archive(t, tar.Header{Name: "a/../../x"}),
		`"../secret"`:            archive(t, tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "../secret"}),
		"without a name":         archive(t, tar.Header{Name: "."}),
		"cut short":              whole[:len(whole)-1024],
		"is cut short":           whole[:600],
		"not a tarball":          nil,
		"invalid tar header":     bytes.Repeat([]byte("text"), 1000),
		"xz -d":                  []byte("\xfd7zXZ\x00\x00"),
		"zip":                    []byte("PK\x03\x04"),
		"over 68719476736 bytes": huge.Bytes(),
		"megabytes of headers":   bytes.Repeat(extended, 5000),
	} {
		_, err := summary(t, tarball, Options{})
		if !errors.Is(err, fstree.ErrInvalid) && !errors.Is(err, fstree.ErrLimit) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", cause, err)
		}
	}
	if _, err := summary(t, archive(t, tar.Header{Name: "d/.wh..."}), Options{Layer: true}); !errors.Is(err, fstree.ErrInvalid) {
		t.Errorf(`a whiteout of "..": %v`, err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(archive(f, odd...), false)
	f.Add(archive(f, odd...), true)
	f.Add(archive(f, tar.Header{Name: strings.Repeat("é/", 90) + "l", Typeflag: tar.TypeSymlink, Linkname: "/"}), false)
	f.Fuzz(func(t *testing.T, data []byte, layer bool) {
		_, err := summary(t, data, Options{Layer: layer, Limits: fstree.Limits{Bytes: 1 << 20, Entries: 100}})
		if err != nil && !errors.Is(err, fstree.ErrInvalid) && !errors.Is(err, fstree.ErrLimit) {
			t.Fatal(err)
		}
	})
}
