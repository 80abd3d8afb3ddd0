// Package sqlstore holds what the SQLite and PostgreSQL stores have in common.
// It imports no driver, so that a program links only the one it uses.
package sqlstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	component = "continuations"

	// grace keeps an expired log for a resume that began just before the expiry.
	grace      = time.Hour
	sweepEvery = time.Minute
	patience   = time.Minute
)

// Conn runs statements, whose parameters are $1, $2 and so on. It never sends
// again a statement that may have taken effect.
type Conn interface {
	// Exec returns the number of rows changed.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
	// Query calls read with the result, and then releases it.
	Query(ctx context.Context, read func(Rows) error, query string, args ...any) error
}

// Rows is the result of a query.
type Rows interface {
	Next() bool
	Scan(dest ...any) error
	Err() error
}

// DB is a database in which each statement commits by itself.
type DB interface {
	Conn
	// Exclusive runs f in a transaction, one at a time among all processes. Each
	// sees what those before it committed.
	Exclusive(ctx context.Context, f func(Conn) error) error
}

// Database is an open DB.
type Database struct {
	DB      DB
	Dialect *Dialect
	Close   func() error
}

// Dialect is what differs between databases.
type Dialect struct {
	// Name starts every error.
	Name string
	// Bytes is the type of a binary column.
	Bytes string
	// Serial is the type of a primary key that counts up by itself.
	Serial string
	// Now is an expression for the Unix time in seconds.
	Now string
	// HasVersions is a query for whether the table paddock_schema exists.
	HasVersions string
	// Durable is a condition that always holds, and that makes the statement
	// which evaluates it commit durably.
	Durable string
	// Contended reports whether a statement lost to another, and certainly had
	// no effect.
	Contended func(error) bool
}

// migrations returns the statements that lead from each version to the next.
// Released entries never change.
func (d *Dialect) migrations() [][]string {
	return [][]string{{
		// The record comes last, as SQLite reads through it to reach later columns.
		`CREATE TABLE paddock_continuations (
			id TEXT NOT NULL,
			number BIGINT NOT NULL,
			expires BIGINT NOT NULL,
			record ` + d.Bytes + ` NOT NULL,
			PRIMARY KEY (id, number))`,
		`CREATE INDEX paddock_continuations_expires ON paddock_continuations (expires)`,
	}}
}

// Wrap says which store failed, and at what. It leaves nil as it is.
func (d *Dialect) Wrap(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", d.Name, action, err)
}

// Try calls f, again for up to a minute while it is contended, and wraps its error.
func (d *Dialect) Try(ctx context.Context, action string, f func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := f()
		if err == nil || !d.Contended(err) || time.Now().After(deadline) {
			return d.Wrap(action, err)
		}
		select {
		case <-ctx.Done():
			return d.Wrap(action, ctx.Err())
		case <-time.After(rand.N(20 * time.Millisecond)):
		}
	}
}

// Logs keeps the logs of a script.Store in a DB.
type Logs struct {
	db      DB
	dialect *Dialect

	mu        sync.Mutex
	nextSweep time.Time
}

// Open brings the schema up to date. If it is, Open only reads.
func Open(ctx context.Context, db DB, dialect *Dialect) (*Logs, error) {
	if err := Migrate(ctx, db, dialect, component, dialect.migrations()); err != nil {
		return nil, err
	}
	return &Logs{db: db, dialect: dialect}, nil
}

// Append is that of script.Store.
func (l *Logs) Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (bool, error) {
	if record == nil {
		record = []byte{} // Drivers send nil as NULL.
	}
	var added int64
	err := l.dialect.Try(ctx, "append", func() (err error) {
		added, err = l.db.Exec(ctx, `INSERT INTO paddock_continuations (id, number, expires, record)
			SELECT $1, $2, $3, $4 WHERE `+l.dialect.Durable+` ON CONFLICT (id, number) DO NOTHING`,
			id, index, expires.Unix(), record)
		return err
	})
	if err != nil || added == 0 {
		return false, err
	}
	if index == 0 && l.sweepDue(time.Now()) {
		// The records of a log share their expiry, so this removes whole logs. A
		// failure must not hide that the append succeeded, and the next sweep mends it.
		_, _ = l.db.Exec(ctx, `DELETE FROM paddock_continuations WHERE expires < `+l.dialect.Now+` - $1`,
			int64(grace/time.Second))
	}
	return true, nil
}

// sweepDue returns true at most once a minute.
func (l *Logs) sweepDue(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Before(l.nextSweep) {
		return false
	}
	l.nextSweep = now.Add(sweepEvery)
	return true
}

// Read is that of script.Store.
func (l *Logs) Read(ctx context.Context, id string, index int) (records [][]byte, err error) {
	err = l.dialect.Try(ctx, "read", func() (err error) {
		records, err = column[[]byte](ctx, l.db,
			`SELECT record FROM paddock_continuations WHERE id = $1 AND number >= $2 ORDER BY number`, id, index)
		return err
	})
	return records, err
}

// column returns all the results of a query for one column, or none and an error.
func column[T any](ctx context.Context, c Conn, query string, args ...any) ([]T, error) {
	var values []T
	err := c.Query(ctx, func(rows Rows) error {
		for rows.Next() {
			var value T
			if err := rows.Scan(&value); err != nil {
				return err
			}
			values = append(values, value)
		}
		return rows.Err()
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return values, nil
}
