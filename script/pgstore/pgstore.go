// Package pgstore keeps the continuations of package script in PostgreSQL,
// which many machines can share.
//
// Its tables have names that start with paddock_, so the database may hold
// others. Once they are up to date, a role needs only SELECT on paddock_schema,
// and SELECT, INSERT and DELETE on paddock_continuations.
package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sqlstore"
	"github.com/paddock-sandbox/paddock/internal/sqlstore/pgdb"
)

// Store is a script.Store in PostgreSQL. It is safe for concurrent use.
type Store struct {
	db   *sqlstore.Database
	logs *sqlstore.Logs
}

// Open connects to the database at url, in any form that [github.com/jackc/pgx/v5/pgxpool.ParseConfig]
// accepts, with settings such as pool_max_conns and search_path. It creates or
// upgrades the tables, and refuses those of a newer Paddock.
func Open(ctx context.Context, url string) (*Store, error) {
	db, err := pgdb.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	logs, err := sqlstore.Open(ctx, db.DB, db.Dialect)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{db, logs}, nil
}

// Append makes record number index of a log, or returns false if it exists. The
// record is durable even where synchronous_commit is off. After an error it may
// or may not have been made.
//
// When it starts a log it also tries, at most once a minute, to delete the logs
// that expired more than an hour ago by the server's clock.
func (s *Store) Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (bool, error) {
	return s.logs.Append(ctx, id, index, record, expires)
}

// Read returns the records of a log in order, from number index on.
func (s *Store) Read(ctx context.Context, id string, index int) ([][]byte, error) {
	return s.logs.Read(ctx, id, index)
}

// Close waits for the calls in progress and closes the connections.
func (s *Store) Close() error {
	return s.db.Close()
}
