package pgstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/paddock-sandbox/paddock/internal/sqlstore"
	"github.com/paddock-sandbox/paddock/internal/sqlstore/pgdb"
	"github.com/paddock-sandbox/paddock/internal/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func at(t *testing.T, url string) storetest.Database {
	db, err := sql.Open("pgx", url)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return storetest.Database{
		Name: "pgstore",
		Open: func(ctx context.Context) (storetest.Store, error) { return Open(ctx, url) },
		SQL:  db,
	}
}

func TestPostgres(t *testing.T) {
	server := storetest.StartPostgres(t)
	admin := at(t, server)
	fresh := func(t *testing.T, settings ...string) (url string) {
		name := "db" + strings.ToLower(rand.Text())
		admin.Exec(t, "CREATE DATABASE "+name)
		for _, setting := range settings {
			admin.Exec(t, "ALTER DATABASE "+name+" SET "+setting)
		}
		return server + "&dbname=" + name
	}

	storetest.Run(t, func(t *testing.T) storetest.Database { return at(t, fresh(t)) })

	t.Run("serializable by default", func(t *testing.T) {
		storetest.Race(t, at(t, fresh(t, "default_transaction_isolation = serializable")))
	})

	for setting, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		t.Run("synchronous_commit "+setting, func(t *testing.T) {
			d := at(t, fresh(t, "synchronous_commit = "+setting))
			s := d.Store(t)
			// A deferred trigger sees the setting that the commit uses.
			d.Exec(t, `CREATE TABLE seen (setting text);
				CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
					$$BEGIN INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END$$;
				CREATE CONSTRAINT TRIGGER note AFTER INSERT ON paddock_continuations
					INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
			// Enough appends for the server to switch to a generic plan.
			storetest.Write(t, s, "log", storetest.Tomorrow, make([]string, 10)...)
			d.Want(t, "SHOW synchronous_commit", setting)
			d.Want(t, "SELECT count(*) FROM seen WHERE setting = '"+want+"'", "10")
		})
	}

	t.Run("role without CREATE or DELETE", func(t *testing.T) {
		url := fresh(t)
		owner := at(t, url)
		owner.Exec(t, "CREATE ROLE app LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
		app := at(t, url+"&user=app")
		if _, err := app.Open(t.Context()); err == nil || !strings.Contains(err.Error(), "permission denied") {
			t.Fatalf("Open before there are tables: %v", err)
		}
		owner.Store(t)
		owner.Exec(t, "GRANT SELECT ON paddock_schema TO app; GRANT SELECT, INSERT ON paddock_continuations TO app")
		storetest.Write(t, app.Store(t), "log", storetest.Tomorrow, "a", "b")
	})

	t.Run("lost reply", func(t *testing.T) {
		config, err := pgxpool.ParseConfig(fresh(t))
		must(t, err)
		var lose atomic.Bool
		dial := config.ConnConfig.DialFunc
		config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := dial(ctx, network, address)
			return lossy{c, &lose}, err
		}
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		defer pool.Close()
		db := pgdb.On(pool)
		logs, err := sqlstore.Open(t.Context(), db.DB, db.Dialect)
		must(t, err)
		s := &Store{db, logs}

		lose.Store(true)
		if ok, err := s.Append(t.Context(), "log", 0, []byte("a"), storetest.Tomorrow); err == nil {
			t.Errorf("Append = %v, and no error", ok)
		}
		storetest.WantLog(t, s, "log", 0, "a")
	})

	t.Run("errors hide the password", func(t *testing.T) {
		_, query, _ := strings.Cut(server, "?")
		for _, url := range []string{
			server + "&password=hunter2&dbname=missing",
			server + "&password=hunter2&pool_max_conns=many",
			"postgres://me:hunter2%zz@/postgres?" + query,
			"postgres://me:a@hunter2@/postgres?" + query + "&dbname=missing",
			"postgres://me:1/hunter2@/postgres?" + query,
			"password = 'hunter2",
		} {
			_, err := Open(t.Context(), url)
			if text := fmt.Sprint(err); !strings.HasPrefix(text, "pgstore: ") || strings.Contains(text, "hunter2") {
				t.Errorf("Open(%q): %s", url, text)
			}
		}
	})
}

// lossy breaks, once, in place of the reply to an INSERT.
type lossy struct {
	net.Conn
	lose *atomic.Bool
}

func (c lossy) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if strings.Contains(string(p[:n]), "INSERT 0 1") && c.lose.Swap(false) {
		_ = c.Close()
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}
