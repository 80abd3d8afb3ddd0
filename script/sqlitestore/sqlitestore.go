// Package sqlitestore keeps the continuations of package script in a SQLite
// file, which the processes of one machine can share. It needs no cgo.
//
// Its tables have names that start with paddock_, so the file may hold others.
package sqlitestore

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sqlstore"
	"github.com/paddock-sandbox/paddock/internal/sqlstore/sqlitedb"
)

// Store is a script.Store in a SQLite file. It is safe for concurrent use. Its
// methods wait up to a minute for a lock that another holds.
type Store struct {
	db   *sqlstore.Database
	logs *sqlstore.Logs
}

// Open opens the database at path, which is a file name and never a URI, on a
// local file system. It creates a missing file, with mode 0600, but not its
// folder. It creates or upgrades the tables, refuses those of a newer Paddock,
// and puts the database in WAL mode.
func Open(ctx context.Context, path string) (*Store, error) {
	var s Store
	db, err := sqlitedb.Open(ctx, path, func(db *sqlstore.Database) (err error) {
		s.logs, err = sqlstore.Open(ctx, db.DB, db.Dialect)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.db = db
	return &s, nil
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
	return s.db.Close()
}
