// Package sqlitestore keeps the continuations of package script in a SQLite
// file, which the processes of one machine can share. It needs no cgo.
//
// Its tables have names that start with paddock_, so the file may hold others.
package sqlitestore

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
	"time"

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
	Now:         "unixepoch()",
	HasVersions: "SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'paddock_schema'",
	Durable:     "true",
	Contended: func(err error) bool {
		e, ok := errors.AsType[*sqlite.Error](err)
		return ok && e.Code()&0xff == sqlite3.SQLITE_BUSY
	},
}

// Store is a script.Store in a SQLite file. It is safe for concurrent use. Its
// methods wait up to a minute for a lock that another holds.
type Store struct {
	db   *sql.DB
	logs *sqlstore.Logs
}

// Open opens the database at path, which is a file name and never a URI, on a
// local file system. It creates a missing file, with mode 0600, but not its
// folder. It creates or upgrades the tables, refuses those of a newer Paddock,
// and puts the database in WAL mode.
func Open(ctx context.Context, path string) (*Store, error) {
	db, err := connect(path)
	if err != nil {
		return nil, dialect.Wrap("open", err)
	}
	logs, err := sqlstore.Open(ctx, database{conn{db}, db}, dialect)
	if err == nil {
		// This comes last so that a refused database stays as it was.
		err = dialect.Try(ctx, "switch to WAL", func() error { return useWAL(ctx, db) })
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return &Store{db, logs}, nil
}

// Append makes record number index of a log, durably, or returns false if it
// exists. After an error the record may or may not have been made.
//
// When it starts a log it also tries, at most once a minute, to delete the logs
// that expired more than an hour ago.
func (s *Store) Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (bool, error) {
	return s.logs.Append(ctx, id, index, record, expires)
}

// Read returns the records of a log in order, from number index on.
func (s *Store) Read(ctx context.Context, id string, index int) ([][]byte, error) {
	return s.logs.Read(ctx, id, index)
}

// Close closes the database.
func (s *Store) Close() error {
	return dialect.Wrap("close", s.db.Close())
}

func connect(path string) (*sql.DB, error) {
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
