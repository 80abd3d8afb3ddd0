package sqlstore

import (
	"context"
	"fmt"
)

// Migrate brings a component's tables up to date, and refuses those of a newer
// Paddock. Each migration leads from one version to the next. If none is due,
// Migrate only reads.
func Migrate(ctx context.Context, db DB, dialect *Dialect, component string, migrations [][]string) error {
	return dialect.Try(ctx, "open", func() error { return schema{db, dialect, component, migrations}.migrate(ctx) })
}

type schema struct {
	db         DB
	dialect    *Dialect
	component  string
	migrations [][]string
}

func (s schema) migrate(ctx context.Context) error {
	exists, err := column[bool](ctx, s.db, s.dialect.HasVersions)
	if err != nil {
		return err
	}
	if exists[0] {
		if pending, err := s.pending(ctx, s.db); err != nil || len(pending) == 0 {
			return err
		}
	}
	return s.db.Exclusive(ctx, func(tx Conn) error {
		if _, err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS paddock_schema (
			component TEXT NOT NULL PRIMARY KEY,
			version INTEGER NOT NULL)`); err != nil {
			return err
		}
		pending, err := s.pending(ctx, tx)
		if err != nil || len(pending) == 0 {
			return err
		}
		for _, migration := range pending {
			for _, statement := range migration {
				if _, err := tx.Exec(ctx, statement); err != nil {
					return err
				}
			}
		}
		_, err = tx.Exec(ctx, `INSERT INTO paddock_schema (component, version) VALUES ($1, $2)
			ON CONFLICT (component) DO UPDATE SET version = excluded.version`,
			s.component, len(s.migrations))
		return err
	})
}

// pending returns the migrations that the database lacks.
func (s schema) pending(ctx context.Context, c Conn) ([][]string, error) {
	all := s.migrations
	versions, err := column[uint](ctx, c, `SELECT version FROM paddock_schema WHERE component = $1`, s.component)
	switch {
	case err != nil:
		return nil, err
	case len(versions) == 0:
		return all, nil
	case versions[0] > uint(len(all)):
		return nil, fmt.Errorf("the schema of %s has version %d, newer than version %d that this program knows: upgrade Paddock",
			s.component, versions[0], len(all))
	}
	return all[versions[0]:], nil
}
