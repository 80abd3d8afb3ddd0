//go:build linux

package interp

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func eachEngine(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	for _, engine := range []string{"sqlite", "duckdb module", "duckdb program"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			path, version := system(t), "SELECT sqlite_version()"
			if engine != "sqlite" {
				program, python := duckdb(t)
				version = "PRAGMA version"
				if engine == "duckdb module" {
					path["python3"] = python
				} else {
					path["duckdb"] = program
				}
			}
			r := newRig(t, Config{Language: SQL, Grace: 6 * time.Second}, path)
			r.table(version)
			test(t, r)
		})
	}
}

func TestSQL(t *testing.T) {
	eachEngine(t, func(t *testing.T, r *rig) {
		res := r.ok("CREATE TABLE t (n INT, x DOUBLE, s TEXT); -- a; b\n;INSERT INTO t VALUES (1, 1, 'it''s;\n.x'), (2, 2.5, NULL); /* ; */ SELECT 0; SELECT * FROM t; -- end")
		if len(res.Outputs) != 2 || res.Outputs[0].Main {
			t.Fatalf("got %+v", res.Outputs)
		}
		equal(t, res.Value().Table, &Table{
			[]Column{{"n", "integer"}, {"x", "number"}, {"s", "string"}},
			[][]any{{int64(1), 1.0, "it's;\n.x"}, {int64(2), 2.5, nil}}, 2, 3,
		})
		equal(t, res.Value().Text, "n  x    s\n1  1    it's;\\n.x\n2  2.5  NULL")
		equal(t, r.table("SELECT n, n FROM t WHERE n > 5").Columns, []Column{{"n", "any"}, {"n", "any"}})
		equal(t, r.table("SELECT sum(n), '12', '', 0.1 FROM t").Rows, [][]any{{int64(3), "12", "", 0.1}})
		equal(t, r.table("INSERT INTO t (n) VALUES (3) RETURNING n").Rows, [][]any{{int64(3)}})
		r.gives("DELETE FROM t WHERE n = 3", "")
		if plan := r.ok("EXPLAIN SELECT * FROM t"); plan.Stdout == "" && plan.Value() == nil {
			t.Error("EXPLAIN showed nothing")
		}

		const count = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 1500) SELECT n FROM c ORDER BY n DESC"
		long := r.ok(count).Value()
		equal(t, []any{len(long.Table.Rows), long.Table.TotalRows, long.Table.Rows[0][0]}, []any{1000, 1500, int64(1500)})
		contains(t, long.Text, "(1000 of 1500 rows)")

		e := r.fails("INSERT INTO t (n) VALUES (4);\n\nSELECT nope FROM t;\nDROP TABLE t", "SQLError", 3)
		contains(t, e.Message, "nope")
		contains(t, r.fails("DROP TABLE t;\nSELECT 'open", "SQLError", 2).Message, "never closed")
		r.fails("SELECT * FROM sql", "SQLError", 1)
		r.fails(".exit", "SQLError", 1)

		for range 4 {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			_, err := r.Run(ctx, Request{Code: "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c"})
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrLost) {
				t.Fatalf("got %v", err)
			}
		}
		r.gives("SELECT count(*) AS n FROM t", "n\n3")
		r.leftNoFiles()
	})
}

func TestSQLiteTrigger(t *testing.T) {
	start(t, SQL).gives(`CREATE TABLE a (n); CREATE TABLE [b;] (n);
		CREATE TRIGGER copy AFTER INSERT ON a BEGIN INSERT INTO [b;] VALUES (new.n); END;
		INSERT INTO a VALUES (5); SELECT n FROM [b;]`, "n\n5")
}

func TestCSV(t *testing.T) {
	want := &Table{
		[]Column{{"name", "string"}, {"zip", "string"}, {"n", "integer"}, {"price", "number"}},
		[][]any{{"Zoë, \"Z\"\nJr", "01234", int64(1), 1234.5}, {"Al", "99999", nil, 2.0}}, 2, 4,
	}
	const name = "\"Zoë, \"\"Z\"\"\nJr\""
	eachEngine(t, func(t *testing.T, r *rig) {
		for kind, content := range map[string]string{
			"plain":         "name,zip,n,price\n" + name + ",01234,1,1234.5\nAl,99999,,2\n",
			"excel":         "\ufeffname,zip,n,price\r\n" + name + ",01234,1,1234.5\r\nAl,99999,,2",
			"semicolons":    "name;zip;n;price\n" + name + ";01234;1;1.234,5\nAl;99999;;2\n",
			"spaces":        "name, zip, n, price\n" + name + ", 01234, 1, 1234.5\nAl, 99999, , 2\n",
			"mixed ends":    "name,zip,n,price\r\n" + name + ",01234,1,1234.5\nAl,99999,,2\r\n",
			"declared":      "sep=|\nname|zip|n|price\n" + name + "|01234|1|1234.5\nAl|99999||2\n",
			"thousands":     "name,zip,n,price\n" + name + ",01234,1,\"1,234.50\"\nAl,99999,N/A,2\n",
			"title, blanks": "Prices,,,,\n,,,,\nname,zip,n,price,\n" + name + ",01234,1,1234.5,\n\nAl,99999,,2,\n,,,,\n",
			"windows-1252":  "name\tzip\tn\tprice\n\"Zo\xeb, \"\"Z\"\"\nJr\"\t01234\t1\t1234.5\nAl\t99999\t\t2\n",
		} {
			r.write("it's data.csv", content)
			t.Log(kind)
			equal(t, r.table("SELECT * FROM 'it''s data.csv'"), want)
		}

		r.write("a.csv", "k;v\n1;1,5\n")
		r.write("b.csv", "k,w\n1,10\n")
		r.gives("CREATE VIEW both_ AS SELECT v + w AS s FROM 'b.csv' b, 'a.csv' a WHERE a.k = b.k; SELECT * FROM both_", "s\n11.5")
		r.write("a.csv", "k;v\n1;2,5\n")
		r.gives("SELECT * FROM both_", "s\n12.5")
		r.write("b.csv", "k,w\n1,20\n")
		r.gives("BEGIN; SELECT * FROM both_; ROLLBACK; SELECT * FROM both_", "s\n22.5")
		r.fails("DELETE FROM 'a.csv'", "SQLError", 1)
		if err := os.Remove(filepath.Join(r.dir, "a.csv")); err != nil {
			t.Fatal(err)
		}
		contains(t, r.fails("SELECT * FROM 'a.csv'", "SQLError", 1).Message, "a.csv")

		r.write("b.csv", "k,w\n1,\"1,234\"\n")
		contains(t, r.ok("SELECT * FROM 'b.csv'").Stderr, "'w'", "decimals or thousands")
		r.write("b.csv", "k,w\n1,2\n3,4\n5,6,7\n")
		contains(t, r.fails("SELECT * FROM 'b.csv'", "SQLError", 1).Message, "line 4", "3 fields")
		r.gives("SELECT 1 AS n, 'b.csv' AS s", "n  s\n1  b.csv")
		r.leftNoFiles("it's data.csv", "b.csv")
	})
}
