package names

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/native"
)

type shelf map[string]bool

func (shelf) Place() string                                       { return "here" }
func (s shelf) Holds(_ context.Context, key string) (bool, error) { return s[key], nil }

func (s shelf) Drop(_ context.Context, key string) error {
	delete(s, key)
	return nil
}

func TestReplacedFilesLastUntilTheNewAreSaved(t *testing.T) {
	files := shelf{}
	book := Book{native.Traits{Kind: "test", Dir: t.TempDir(), Holder: files}}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	claim := func(want string) *Claim {
		t.Helper()
		c, err := book.Claim(t.Context(), "name", nil)
		if must(err); string(c.Record()) != want {
			t.Fatalf("the record is %q, want %q", c.Record(), want)
		}
		return c.(*Claim)
	}
	replace := func(c *Claim) string {
		must(c.Shelve())
		key, again, err := c.Files()
		if must(err); again || files[key] {
			t.Fatal("the files are not new")
		}
		files[key] = true
		return key
	}
	only := func(key string) {
		t.Helper()
		if len(files) != 1 || !files[key] {
			t.Fatalf("there are the files %v, want only %s", files, key)
		}
	}
	c := claim("")
	first := replace(c)
	must(c.Save([]byte("1")))
	replace(c)
	must(c.lock.Close()) // a crash

	must(claim("1").Release())
	only(first)

	c = claim("1")
	second := replace(c)
	must(c.Save([]byte("2")))
	must(c.Release())
	only(second)

	delete(files, second)
	c = claim("")
	must(c.Discard())
	must(c.Release())
	if kept, err := book.Kept(t.Context()); err != nil || len(kept) != 0 {
		t.Errorf("after its removal: %v, %v", kept, err)
	}
}

// The notes in testdata/format1 must open for ever.
func TestNotesOfFormat1(t *testing.T) {
	files := shelf{"upper": true, "lower": true, "stray": true}
	book := Book{native.Traits{Kind: "docker", Dir: t.TempDir(), Holder: files}}
	if err := os.CopyFS(book.Dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	kept, err := book.Kept(t.Context())
	if err != nil || len(kept) != 2 || kept[0].Name != "Task" || kept[1].Name != "task" {
		t.Fatalf("kept: %v, %v", kept, err)
	}
	paths := map[string]bool{}
	for name, want := range map[string]string{"Task": "upper", "task": "lower"} {
		claim, err := book.Claim(t.Context(), name, nil)
		if err != nil {
			t.Fatal(err)
		}
		c := claim.(*Claim)
		if key, again, err := c.Files(); key != want || !again || err != nil || string(c.Record()) != `{"version":1}` || c.Release() != nil {
			t.Errorf("%s has the files %q and the record %s: %v", name, key, c.Record(), err)
		}
		paths[strings.ToLower(filepath.Base(c.path))] = true
	}
	if len(paths) != 2 || files["stray"] {
		t.Errorf("where case is ignored, the notes are %v; the files are %v", paths, files)
	}
}
