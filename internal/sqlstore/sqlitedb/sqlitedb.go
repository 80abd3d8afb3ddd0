// Package sqlitedb opens a SQLite file for package sqlstore.
package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/paddock-sandbox/paddock/internal/sqlstore"
)

// SQLite's own wait for a lock is short, and Dialect.Try repeats it: the switch
// to WAL ignores that wait, and while connecting no context can end it.
const options = "mode=rw&_txlock=immediate&_pragma=busy_timeout(250)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"

const connections = 8

var dialect = &sqlstore.Dialect{
	Name:        "sqlitestore",
	Bytes:       "BLOB",
	Serial:      "INTEGER PRIMARY KEY AUTOINCREMENT",
	Now:         "unixepoch()",
	HasVersions: "SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'paddock_schema'",
	Durable:     "true",
	Contended: func(err error) bool {
		e, ok := errors.AsType[*sqlite.Error](err)
		return ok && e.Code()&0xff == sqlite3.SQLITE_BUSY
	},
}

// Open opens the file at path, making it with mode 0600 if need be, and calls prepare.
// Only if that accepts the database is it put in WAL mode, so that a refused one
// stays as it was.
func Open(ctx context.Context, path string, prepare func(*sqlstore.Database) error) (*sqlstore.Database, error) {
	db, err := Connect(path)
	if err != nil {
		return nil, dialect.Wrap("open", err)
	}
	d := &sqlstore.Database{DB: database{conn{db}, db}, Dialect: dialect, Close: func() error { return dialect.Wrap("close", db.Close()) }}
	if err = prepare(d); err == nil {
		err = dialect.Try(ctx, "switch to WAL", func() error { return useWAL(ctx, db) })
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return d, nil
}

// Connect returns the pool of connections that Open would use.
func Connect(path string) (*sql.DB, error) {
	if path == "" {
		return nil, errors.New("the path is empty")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := create(path); err != nil {
		return nil, err
	}
	// A Windows path needs a slash before its drive.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

var creating sync.Mutex

// create makes a missing file private, a mode that SQLite copies to the WAL
// files. Closing a file drops all of this process's locks on it, so create must
// never have one open that SQLite is using.
func create(path string) error {
	creating.Lock()
	defer creating.Unlock()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func useWAL(ctx context.Context, db *sql.DB) error {
	var mode string
	if err := db.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("the journal mode is still %s", mode)
	}
	return nil
}

// conn is a sqlstore.Conn on a database or a transaction.
type conn struct {
	on interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (c conn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := c.on.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c conn) Query(ctx context.Context, read func(sqlstore.Rows) error, query string, args ...any) error {
	rows, err := c.on.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

type database struct {
	conn
	db *sql.DB
}

func (d database) Exclusive(ctx context.Context, f func(sqlstore.Conn) error) error {
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(conn{tx}); err != nil {
		return err
	}
	return tx.Commit()
}
