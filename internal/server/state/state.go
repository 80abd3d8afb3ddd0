// Package state is what a server keeps: a folder, a database and sealing keys.
package state

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/seal"
	"github.com/paddock-sandbox/paddock/internal/sqlstore"
	"github.com/paddock-sandbox/paddock/internal/sqlstore/pgdb"
	"github.com/paddock-sandbox/paddock/internal/sqlstore/sqlitedb"
)

// State is safe for concurrent use. Its statements run on SQLite and on PostgreSQL.
// Times in them are Unix milliseconds.
type State struct {
	Conn
	Dir string
	// Keys seal all that is secret in the database.
	Keys [][]byte
	// Continuations is a script.Store.
	Continuations *sqlstore.Logs

	db   *sqlstore.Database
	ring *seal.Keyring
}

// Open opens the state in dir, whose database is at postgres if that is set.
func Open(ctx context.Context, dir, postgres string) (*State, error) {
	return OpenWithKeys(ctx, dir, postgres, filepath.Join(dir, "keys"))
}

// OpenWithKeys is Open with another file of keys.
func OpenWithKeys(ctx context.Context, dir, postgres, keys string) (_ *State, err error) {
	s := &State{Dir: dir}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if s.Keys, err = home.Keys(keys); err != nil {
		return nil, err
	}
	if s.ring, err = seal.NewKeyring(s.Keys); err != nil {
		return nil, err
	}
	prepare := func(db *sqlstore.Database) (err error) {
		s.db, s.Conn = db, Conn{db.DB, db.Dialect}
		if s.Continuations, err = sqlstore.Open(ctx, db.DB, db.Dialect); err != nil {
			return err
		}
		return s.checkKeys(ctx, keys)
	}
	if postgres == "" {
		if _, err := sqlitedb.Open(ctx, filepath.Join(dir, "paddock.db"), prepare); err != nil {
			return nil, err
		}
		return s, nil
	}
	db, err := pgdb.Open(ctx, postgres)
	if err != nil {
		return nil, err
	}
	if err := prepare(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// checkKeys refuses keys that are not those of the database. It seals its proof anew, so
// that after a rotation a server which lacks the new key is refused.
func (s *State) checkKeys(ctx context.Context, path string) error {
	const purpose = "proof of the keys"
	if err := s.Migrate(ctx, "seal", []string{`CREATE TABLE paddock_seal (proof $BYTES NOT NULL)`}); err != nil {
		return err
	}
	return s.Exclusive(ctx, func(tx Conn) error {
		var proof []byte
		if err := tx.Get(ctx, []any{&proof}, `DELETE FROM paddock_seal RETURNING proof`); err == nil {
			if _, err := s.ring.Open(proof, purpose); err != nil {
				return fmt.Errorf("the database was not sealed with the keys in %s: restore the file that it was, or name it with --keys", path)
			}
		} else if !errors.Is(err, ErrNoRows) {
			return err
		}
		proof, err := s.ring.Seal(nil, purpose)
		if err == nil {
			_, err = tx.Exec(ctx, `INSERT INTO paddock_seal (proof) VALUES ($1)`, proof)
		}
		return err
	})
}

// Close closes the database.
func (s *State) Close() error { return s.db.Close() }

// Migrate brings a component's tables up to date. Each migration leads from one
// version to the next, and a released one never changes. In its statements $BYTES is
// the type of a binary column, and $SERIAL that of a primary key that counts up.
func (s *State) Migrate(ctx context.Context, component string, migrations ...[]string) error {
	types := strings.NewReplacer("$BYTES", s.dialect.Bytes, "$SERIAL", s.dialect.Serial)
	typed := make([][]string, len(migrations))
	for i, statements := range migrations {
		for _, statement := range statements {
			typed[i] = append(typed[i], types.Replace(statement))
		}
	}
	return sqlstore.Migrate(ctx, s.db.DB, s.dialect, component, typed)
}

// Exclusive runs f in a transaction, one at a time among all servers. It may call f
// again after a conflict.
func (s *State) Exclusive(ctx context.Context, f func(Conn) error) error {
	return s.retry(ctx, func() error {
		return s.db.DB.Exclusive(ctx, func(tx sqlstore.Conn) error { return f(Conn{tx, s.dialect}) })
	})
}

// Seal encrypts v, as JSON. It opens only for the same purpose, which should name
// the row that it goes in.
func (s *State) Seal(v any, purpose string) ([]byte, error) {
	plain, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return s.ring.Seal(plain, purpose)
}

// Unseal is the reverse of Seal.
func (s *State) Unseal(sealed []byte, purpose string, v any) error {
	plain, err := s.ring.Open(sealed, purpose)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, v)
}

// NewID returns n random bytes in lower-case hexadecimal.
func NewID(n int) string {
	b := make([]byte, n)
	rand.Read(b)
	return hex.EncodeToString(b)
}
