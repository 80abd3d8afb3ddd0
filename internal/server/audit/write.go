package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	writeTimeout  = 30 * time.Second
	retryAfter    = time.Second
	rowsPerInsert = 16
)

// Each tenant's records are numbered on their own, so a cursor tells nothing of other
// tenants. The heads keep the latest number of each action, even once its rows are gone.
var schema = []string{
	`CREATE TABLE paddock_audit (
		tenant TEXT NOT NULL, seq BIGINT NOT NULL, recorded BIGINT NOT NULL,
		action TEXT NOT NULL, key_id TEXT NOT NULL, subject TEXT NOT NULL, detail TEXT NOT NULL,
		PRIMARY KEY (tenant, seq))`,
	`CREATE INDEX paddock_audit_action ON paddock_audit (tenant, action, seq)`,
	`CREATE INDEX paddock_audit_subject ON paddock_audit (tenant, subject, seq)`,
	`CREATE TABLE paddock_audit_heads (
		tenant TEXT NOT NULL, action TEXT NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (tenant, action))`,
}

// kind is the records that share a bound on their number.
type kind struct{ tenant, action string }

type entry struct {
	kind
	time                 int64
	key, subject, detail string
}

func (e entry) cost() int { return recordCost + len(e.detail) }

func (l *Log) writeAll() {
	untrimmed := map[kind]int{}
	for open := true; open; {
		select {
		case <-l.work:
		case <-l.life.Done():
		}
		select {
		case <-time.After(l.linger):
		case <-l.hurry:
		case <-l.life.Done():
		}
		l.mu.Lock()
		batch := l.queue
		l.queue, open = nil, l.life.Err() == nil
		l.mu.Unlock()
		if len(batch) == 0 {
			continue
		}
		err := l.write(batch)
		if err != nil { // one stale connection should not close every gateway
			err = l.write(batch)
		}
		if l.settle(batch, err); err == nil {
			l.trimAfter(batch, untrimmed)
			continue
		}
		select {
		case <-time.After(retryAfter):
			signal(l.work)
			signal(l.hurry)
		case <-l.life.Done():
		}
	}
}

// settle tells all who wait how a write went.
func (l *Log) settle(batch []entry, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.progress)
	l.progress = make(chan struct{})
	if err != nil {
		l.queue, l.failure = append(batch, l.queue...), fmt.Errorf("the audit log cannot be written: %w", err)
		return
	}
	l.written, l.failure = l.written+uint64(len(batch)), nil
	for _, e := range batch {
		l.held -= e.cost()
		if news := l.news[e.tenant]; news != nil {
			close(news)
			delete(l.news, e.tenant)
		}
	}
}

// next returns a channel that is closed when this server next writes for the tenant.
func (l *Log) next(tenant string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.news[tenant] == nil {
		l.news[tenant] = make(chan struct{})
	}
	return l.news[tenant]
}

// write numbers the records under the lock that all servers share. So they become
// visible in the order of their numbers, and a cursor skips none.
func (l *Log) write(batch []entry) error {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	return l.st.Exclusive(ctx, func(tx state.Conn) error {
		latest, heads := map[string]int64{}, map[kind]int64{}
		for some := range slices.Chunk(batch, rowsPerInsert) {
			var args []any
			var rows []string
			for _, e := range some {
				seq, known := latest[e.tenant]
				if !known {
					if err := tx.Get(ctx, []any{&seq}, `SELECT coalesce(max(seq), 0) FROM paddock_audit_heads WHERE tenant = $1`, e.tenant); err != nil {
						return err
					}
				}
				seq++
				latest[e.tenant], heads[e.kind] = seq, seq
				n := len(args)
				rows = append(rows, fmt.Sprintf("($%d, $%d, $%d, $%d, $%d, $%d, $%d)", n+1, n+2, n+3, n+4, n+5, n+6, n+7))
				args = append(args, e.tenant, seq, e.time, e.action, e.key, e.subject, e.detail)
			}
			if _, err := tx.Exec(ctx, `INSERT INTO paddock_audit (tenant, seq, recorded, action, key_id, subject, detail) VALUES `+strings.Join(rows, ", "), args...); err != nil {
				return err
			}
		}
		for k, seq := range heads {
			if _, err := tx.Exec(ctx, `INSERT INTO paddock_audit_heads (tenant, action, seq) VALUES ($1, $2, $3)
				ON CONFLICT (tenant, action) DO UPDATE SET seq = excluded.seq`, k.tenant, k.action, seq); err != nil {
				return err
			}
		}
		return nil
	})
}
