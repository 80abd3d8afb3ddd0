package state

import (
	"context"
	"errors"

	"github.com/paddock-sandbox/paddock/internal/sqlstore"
)

// ErrNoRows is the error of [Conn.Get] for a query without a result.
var ErrNoRows = errors.New("no such row")

// Failure marks an error that came from a statement or a transaction.
type Failure struct{ error }

func (f Failure) Unwrap() error { return f.error }

// Conn runs statements, whose parameters are $1, $2 and so on.
type Conn struct {
	conn    sqlstore.Conn
	dialect *sqlstore.Dialect
}

// Scan reads the present row.
type Scan = func(dest ...any) error

// retry repeats f while it loses to other writers.
func (c Conn) retry(ctx context.Context, f func() error) (err error) {
	_ = c.dialect.Try(ctx, "", func() error {
		err = f()
		return err
	})
	if err != nil {
		return Failure{err}
	}
	return nil
}

// Exec returns the number of rows changed.
func (c Conn) Exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	err = c.retry(ctx, func() (err error) {
		n, err = c.conn.Exec(ctx, query, args...)
		return err
	})
	return n, err
}

// Each calls row for each row of a query. It must not run another statement.
func (c Conn) Each(ctx context.Context, row func(Scan) error, query string, args ...any) error {
	return c.retry(ctx, func() error {
		return c.conn.Query(ctx, func(rows sqlstore.Rows) error {
			for rows.Next() {
				if err := row(rows.Scan); err != nil {
					return err
				}
			}
			return rows.Err()
		}, query, args...)
	})
}

// Get reads the one row of a query into dest.
func (c Conn) Get(ctx context.Context, dest []any, query string, args ...any) error {
	found := false
	err := c.Each(ctx, func(scan Scan) error {
		found = true
		return scan(dest...)
	}, query, args...)
	if err == nil && !found {
		return ErrNoRows
	}
	return err
}
