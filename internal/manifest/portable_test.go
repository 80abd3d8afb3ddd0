package manifest_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/manifest"
)

func TestAPortableManifestNeedsNothingOfTheHost(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "key"), []byte("private"), 0o600); err != nil {
		t.Fatal(err)
	}
	m, err := manifest.Parse([]byte(`
entries:
  key: {type: local_file, src: key, ephemeral: true}
  mine: {type: git_repo, repo: acme/a, token: "${env:TOKEN}"}
  theirs: {type: git_repo, repo: acme/b, token: "${secret:TOKEN}"}
environment: {A: "${env:TOKEN}!", B: plain}`), dir)
	if err != nil {
		t.Fatal(err)
	}
	options := manifest.Options{Access: manifest.Access{Paths: true, Env: func(string) (string, bool) { return "hunter2", true }}}
	text, env, err := m.Portable(t.Context(), options, 7)
	if err != nil || len(env) != 1 || env["A"] != "hunter2!" {
		t.Fatalf("got %v, %v", env, err)
	}
	for part, want := range map[string]bool{"cHJpdmF0ZQ==": true, `"token":"hunter2"`: true, "${secret:TOKEN}": true, "plain": true, "${env:": false, "local_": false} {
		if strings.Contains(string(text), part) != want {
			t.Errorf("%s, in %s", part, text)
		}
	}
	sent, err := manifest.Parse(text, "")
	if err != nil {
		t.Fatal(err)
	}
	if stored := string(sent.Canonical()); !slices.Equal(sent.Ephemeral(), []string{"key"}) || strings.Contains(stored, "hunter2") || strings.Contains(stored, "private") {
		t.Errorf("a snapshot would hold %s", stored)
	}
	if _, _, err := m.Portable(t.Context(), options, 6); !errors.Is(err, manifest.ErrLimit) {
		t.Errorf("got %v", err)
	}
}
