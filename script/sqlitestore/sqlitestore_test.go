package sqlitestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sqlstore"
	"github.com/paddock-sandbox/paddock/internal/sqlstore/sqlitedb"
	"github.com/paddock-sandbox/paddock/internal/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func at(path string) storetest.Database {
	return storetest.Database{
		Name: "sqlitestore",
		Open: func(ctx context.Context) (storetest.Store, error) { return Open(ctx, path) },
	}
}

func withSQL(t *testing.T, path string) storetest.Database {
	db, err := sqlitedb.Connect(path)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	d := at(path)
	d.SQL = db
	return d
}

func TestBehaviour(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Database { return withSQL(t, filepath.Join(t.TempDir(), "db")) })
}

func TestProcesses(t *testing.T) {
	const variable = "PADDOCK_TEST_SQLITE"
	if path := os.Getenv(variable); path != "" {
		_, err := io.ReadAll(os.Stdin)
		must(t, err)
		won, err := at(path).Store(t).Append(t.Context(), "log", 0, []byte("a"), storetest.Tomorrow)
		must(t, err)
		fmt.Println("won:", won)
		return
	}
	path := filepath.Join(t.TempDir(), "db")
	gate, release, err := os.Pipe()
	must(t, err)
	defer gate.Close()
	defer release.Close()
	children := make([]*exec.Cmd, 50)
	outputs := make([]bytes.Buffer, len(children))
	for i := range children {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestProcesses$")
		cmd.Env = append(os.Environ(), variable+"="+path)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = gate, &outputs[i], &outputs[i]
		must(t, cmd.Start())
		children[i] = cmd
	}
	must(t, release.Close())
	winners := 0
	for i, cmd := range children {
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v\n%s", err, &outputs[i])
		}
		winners += bytes.Count(outputs[i].Bytes(), []byte("won: true"))
	}
	if winners != 1 {
		t.Errorf("%d winners", winners)
	}
}

func TestPaths(t *testing.T) {
	names := []string{"a b", "a#b", "100%", "%41", "a&b=c", "é世"}
	if runtime.GOOS != "windows" {
		names = append(names, "a?mode=memory", ":memory:", "file:a", `a\b`)
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			storetest.Write(t, at(name).Store(t), "log", storetest.Tomorrow, "a")
			for _, suffix := range []string{"", "-wal", "-shm"} {
				info, err := os.Stat(name + suffix)
				must(t, err)
				if runtime.GOOS != "windows" && info.Mode() != 0o600 {
					t.Errorf("%s has mode %v", info.Name(), info.Mode())
				}
			}
		})
	}
}

func TestBadPaths(t *testing.T) {
	dir := t.TempDir()
	if _, err := Open(t.Context(), filepath.Join(dir, "missing", "db")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("in a missing folder: %v", err)
	}
	text := filepath.Join(dir, "text")
	must(t, os.WriteFile(text, bytes.Repeat([]byte("not a database\n"), 100), 0o600))
	for _, path := range []string{"", dir, text, filepath.Join(dir, "a\x00b")} {
		if _, err := Open(t.Context(), path); err == nil {
			t.Errorf("opened %q", path)
		}
	}
}

func TestSettings(t *testing.T) {
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	must(t, err)
	defer func() { must(t, s.Close()) }()
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2"} {
		var got string
		must(t, s.db.DB.Query(t.Context(), func(rows sqlstore.Rows) error {
			rows.Next()
			return rows.Scan(&got)
		}, "PRAGMA "+pragma))
		if got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
}

func TestRefusalLeavesTheFileAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	withSQL(t, path).Exec(t, "CREATE TABLE paddock_schema AS SELECT 'continuations' AS component, 2 AS version")
	before, err := os.ReadFile(path)
	must(t, err)
	if _, err := Open(t.Context(), path); err == nil {
		t.Fatal("opened a newer schema")
	}
	after, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
}
