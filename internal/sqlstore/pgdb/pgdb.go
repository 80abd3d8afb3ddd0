// Package pgdb opens a PostgreSQL database for package sqlstore.
package pgdb

import (
	"context"
	"errors"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/paddock-sandbox/paddock/internal/sqlstore"
)

// migrationLock is the key of an advisory lock, "paddock" in ASCII. All
// versions of Paddock must agree on it.
const migrationLock int64 = 0x706164646f636b

const serializationFailure = "40001"

var dialect = &sqlstore.Dialect{
	Name:        "pgstore",
	Bytes:       "BYTEA",
	Serial:      "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
	Now:         "extract(epoch FROM now())::bigint",
	HasVersions: "SELECT to_regclass('paddock_schema') IS NOT NULL",
	// Set for the transaction, this holds behind a pooler and after a reload of
	// the server's settings. Every other value already waits for the disk.
	Durable: `CASE current_setting('synchronous_commit')
		WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END`,
	// This arises where the default isolation is above read committed.
	Contended: func(err error) bool {
		e, ok := errors.AsType[*pgconn.PgError](err)
		return ok && e.Code == serializationFailure
	},
}

// Open makes a pool of connections to url. Its errors never quote the password.
func Open(ctx context.Context, url string) (*sqlstore.Database, error) {
	pool, err := connect(ctx, url)
	if err != nil {
		return nil, dialect.Wrap("open", err)
	}
	return On(pool), nil
}

// On returns the database behind a pool, which closing it closes.
func On(pool *pgxpool.Pool) *sqlstore.Database {
	return &sqlstore.Database{DB: database{conn{pool}, pool}, Dialect: dialect, Close: func() error { pool.Close(); return nil }}
}

// strayAt matches a URL with an unescaped @ or / in its password, part of which
// would be taken for the host or the database, and be shown in errors.
var strayAt = regexp.MustCompile(`^postgres(ql)?://[^@/]*[@/][^?]*@`)

func connect(ctx context.Context, url string) (*pgxpool.Pool, error) {
	if strayAt.MatchString(url) {
		return nil, errors.New("the URL is ambiguous: write @ as %40 and / as %2F in names and passwords")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The error quotes the URL, and cannot find the password in a malformed one.
		return nil, errors.New("the URL is malformed, or has an invalid setting, or names a file that cannot be read")
	}
	return pgxpool.NewWithConfig(ctx, config)
}

// conn is a sqlstore.Conn on a pool or a transaction.
type conn struct {
	on interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
	}
}

func (c conn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := c.on.Exec(ctx, query, args...)
	return tag.RowsAffected(), err
}

func (c conn) Query(ctx context.Context, read func(sqlstore.Rows) error, query string, args ...any) error {
	rows, err := c.on.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return read(rows)
}

type database struct {
	conn
	pool *pgxpool.Pool
}

func (d database) Exclusive(ctx context.Context, f func(sqlstore.Conn) error) error {
	// A higher isolation would take its snapshot before the wait for the lock.
	return pgx.BeginTxFunc(ctx, d.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", migrationLock); err != nil {
			return err
		}
		return f(conn{tx})
	})
}
