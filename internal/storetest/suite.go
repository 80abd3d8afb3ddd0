// Package storetest tests implementations of script.Store, and starts
// PostgreSQL for tests.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Store is a script.Store that can be closed.
type Store interface {
	Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (bool, error)
	Read(ctx context.Context, id string, index int) ([][]byte, error)
	Close() error
}

// Database is one database under test.
type Database struct {
	// Name is what the errors of the store start with.
	Name string
	// Open opens another Store on the database.
	Open func(context.Context) (Store, error)
	// SQL reaches the database directly.
	SQL *sql.DB
}

// Store opens a Store until the test ends.
func (d Database) Store(t testing.TB) Store {
	t.Helper()
	s, err := d.Open(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// Exec runs SQL that must succeed.
func (d Database) Exec(t testing.TB, query string) {
	t.Helper()
	_, err := d.SQL.ExecContext(t.Context(), query)
	must(t, err)
}

// Want checks the one value that a query returns.
func (d Database) Want(t testing.TB, query, want string) {
	t.Helper()
	var got string
	must(t, d.SQL.QueryRowContext(t.Context(), query).Scan(&got))
	if got != want {
		t.Errorf("%s: got %s, want %s", query, got, want)
	}
}

// Tomorrow is an expiry that no test outlives.
var Tomorrow = time.Now().Add(24 * time.Hour)

// Write makes a new log, and reads it back.
func Write(t testing.TB, s Store, id string, expires time.Time, records ...string) {
	t.Helper()
	for i, record := range records {
		if ok, err := s.Append(t.Context(), id, i, []byte(record), expires); !ok || err != nil {
			t.Fatalf("Append(%q, %d) = %v, %v", id, i, ok, err)
		}
	}
	WantLog(t, s, id, 0, records...)
}

// WantLog checks what Read returns.
func WantLog(t testing.TB, s Store, id string, index int, want ...string) {
	t.Helper()
	got, err := s.Read(t.Context(), id, index)
	must(t, err)
	if !slices.EqualFunc(got, want, func(a []byte, b string) bool { return string(a) == b }) {
		t.Errorf("Read(%q, %d) = %.40q, want %.40q", id, index, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Run tests what all stores do. Each call of fresh returns an empty database.
func Run(t *testing.T, fresh func(*testing.T) Database) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, Database)
	}{
		{"contract", contract},
		{"odd ids", oddIDs},
		{"records", records},
		{"race", Race},
		{"expiry", expiry},
		{"newer schema", newerSchema},
		{"shared database", sharedDatabase},
		{"errors", failures},
		{"cancel while waiting", cancelWhileWaiting},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, fresh(t)) })
	}
}

func contract(t *testing.T, d Database) {
	s := d.Store(t)
	WantLog(t, s, "log", 0)
	want := strings.Split("l k j i h g f e d c b a", " ")
	Write(t, s, "log", Tomorrow, want...)
	Write(t, s, "other", Tomorrow, "x")
	other := d.Store(t)
	for i := range want {
		for _, record := range []string{want[i], "changed"} {
			if ok, err := other.Append(t.Context(), "log", i, []byte(record), Tomorrow); ok || err != nil {
				t.Errorf("a second Append of %d = %v, %v", i, ok, err)
			}
		}
		WantLog(t, other, "log", i, want[i:]...)
	}
	WantLog(t, other, "log", len(want))
}

func oddIDs(t *testing.T, d Database) {
	s := d.Store(t)
	for _, id := range []string{"a", "A", "a ", "%", "_", "1", "01", "1.0", "", `it's "$1"; -- \?`, strings.Repeat("z", 64)} {
		Write(t, s, id, Tomorrow, "of "+id)
	}
}

func records(t *testing.T, d Database) {
	s := d.Store(t)
	var every []byte
	for b := range 256 {
		every = append(every, byte(b))
	}
	Write(t, s, "binary", Tomorrow, string(every), "", "\x00", `\x41`)
	if ok, err := s.Append(t.Context(), "nil", 0, nil, Tomorrow); !ok || err != nil {
		t.Errorf("Append of nil = %v, %v", ok, err)
	}
	WantLog(t, s, "nil", 0, "")

	block := make([]byte, 1<<20)
	_, _ = rand.Read(block)
	Write(t, s, "large", Tomorrow, string(bytes.Repeat(block, 64)), "after")
}

// Race has 50 stores open an empty database at once, and then contend for each
// record of a log.
func Race(t *testing.T, d Database) {
	stores := make([]Store, 50)
	together := func(f func(i int) error) {
		t.Helper()
		errs := make([]error, len(stores))
		start := make(chan struct{})
		var all sync.WaitGroup
		for i := range stores {
			all.Go(func() {
				<-start
				errs[i] = f(i)
			})
		}
		close(start)
		all.Wait()
		must(t, errors.Join(errs...))
	}
	together(func(i int) (err error) {
		if stores[i], err = d.Open(t.Context()); err == nil {
			t.Cleanup(func() { must(t, stores[i].Close()) })
		}
		return err
	})
	d.Want(t, "SELECT version FROM paddock_schema WHERE component = 'continuations'", "1")

	for index := range 3 {
		won := make([]bool, len(stores))
		together(func(i int) (err error) {
			won[i], err = stores[i].Append(t.Context(), "log", index, fmt.Append(nil, i), Tomorrow)
			return err
		})
		winner := slices.Index(won, true)
		if winner < 0 || slices.Contains(won[winner+1:], true) {
			t.Fatalf("record %d: want one winner, got %v", index, won)
		}
		for _, s := range stores {
			WantLog(t, s, "log", index, fmt.Sprint(winner))
		}
	}
}

func expiry(t *testing.T, d Database) {
	s, now := d.Store(t), time.Now()
	Write(t, s, "far", now.AddDate(200, 0, 0), "a", "b")
	Write(t, s, "recent", now.Add(-30*time.Minute), "a", "b")
	d.Exec(t, fmt.Sprintf("INSERT INTO paddock_continuations VALUES ('old', 0, %d, 'a'), ('old', 1, %[1]d, 'b')",
		now.Add(-61*time.Minute).Unix()))

	s = d.Store(t)
	if ok, err := s.Append(t.Context(), "far", 2, []byte("c"), now.AddDate(200, 0, 0)); !ok || err != nil {
		t.Fatalf("Append = %v, %v", ok, err)
	}
	WantLog(t, s, "old", 0, "a", "b")
	Write(t, s, "new", Tomorrow, "a")
	WantLog(t, s, "old", 0)
	WantLog(t, s, "recent", 0, "a", "b")
	WantLog(t, s, "far", 0, "a", "b", "c")
}

func newerSchema(t *testing.T, d Database) {
	d.Exec(t, "CREATE TABLE paddock_schema (component TEXT PRIMARY KEY, version INTEGER)")
	d.Exec(t, "INSERT INTO paddock_schema VALUES ('continuations', 2)")
	_, err := d.Open(t.Context())
	if err == nil || !strings.Contains(err.Error(), "version 2, newer than version 1") {
		t.Fatalf("Open: %v", err)
	}
	d.Want(t, "SELECT version FROM paddock_schema", "2")
	if _, err := d.SQL.Exec("SELECT 1 FROM paddock_continuations"); err == nil {
		t.Error("a refused Open made a table")
	}
}

func sharedDatabase(t *testing.T, d Database) {
	d.Exec(t, "CREATE TABLE continuations (name TEXT)")
	d.Exec(t, "INSERT INTO continuations VALUES ('mine')")
	d.Exec(t, "CREATE TABLE paddock_schema (component TEXT PRIMARY KEY, version INTEGER)")
	d.Exec(t, "INSERT INTO paddock_schema VALUES ('other', 7)")
	Write(t, d.Store(t), "log", Tomorrow, "a")
	d.Want(t, "SELECT name FROM continuations", "mine")
	d.Want(t, "SELECT version FROM paddock_schema WHERE component = 'other'", "7")
}

func failures(t *testing.T, d Database) {
	s := d.Store(t)
	check := func(err, want error) {
		t.Helper()
		if err == nil || !strings.HasPrefix(err.Error(), d.Name+": ") || want != nil && !errors.Is(err, want) {
			t.Errorf("got %v, want an error of %s that wraps %v", err, d.Name, want)
		}
	}
	use := func(ctx context.Context, want error) {
		t.Helper()
		_, err := s.Append(ctx, "log", 0, []byte("a"), Tomorrow)
		check(err, want)
		_, err = s.Read(ctx, "log", 0)
		check(err, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := d.Open(ctx)
	check(err, context.Canceled)
	use(ctx, context.Canceled)
	Write(t, s, "log", Tomorrow, "b")
	must(t, s.Close())
	use(t.Context(), nil)
}

func cancelWhileWaiting(t *testing.T, d Database) {
	s := d.Store(t)
	tx, err := d.SQL.BeginTx(t.Context(), nil)
	must(t, err)
	defer func() { _ = tx.Rollback() }()
	_, err = tx.Exec("INSERT INTO paddock_continuations VALUES ('log', 0, 9000000000, 'first')")
	must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
	defer cancel()
	if ok, err := s.Append(ctx, "log", 0, []byte("second"), Tomorrow); ok || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Append = %v, %v", ok, err)
	}
	must(t, tx.Commit())
	WantLog(t, s, "log", 0, "first")
}
