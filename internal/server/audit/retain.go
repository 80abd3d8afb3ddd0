package audit

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	firstSweep = time.Minute
	sweepEvery = time.Hour
	// rowsPerDelete keeps other writers from waiting long.
	rowsPerDelete = 2000
)

// trimAfter trims each kind once a twentieth of its bound has been added. The writer
// does this itself, so that no flood can outrun it.
func (l *Log) trimAfter(batch []entry, untrimmed map[kind]int) {
	for _, e := range batch {
		untrimmed[e.kind]++
	}
	for _, e := range batch {
		if untrimmed[e.kind] > l.rows/20 {
			delete(untrimmed, e.kind)
			ctx, cancel := context.WithTimeout(l.life, writeTimeout)
			l.warn(l.trim(ctx, e.kind, time.Now()))
			cancel()
		}
	}
}

func (l *Log) sweepAll() {
	for wait := firstSweep; ; wait = sweepEvery {
		select {
		case now := <-time.After(wait):
			l.warn(l.sweep(l.life, now))
		case <-l.life.Done():
			return
		}
	}
}

func (l *Log) warn(err error) {
	if err != nil && l.life.Err() == nil {
		slog.Warn("old audit records could not be removed", "error", err)
	}
}

func (l *Log) sweep(ctx context.Context, now time.Time) error {
	var kinds []kind
	err := l.st.Each(ctx, func(scan state.Scan) error {
		var k kind
		err := scan(&k.tenant, &k.action)
		kinds = append(kinds, k)
		return err
	}, `SELECT tenant, action FROM paddock_audit_heads`)
	for i := 0; err == nil && i < len(kinds); i++ {
		err = l.trim(ctx, kinds[i], now)
	}
	return err
}

// trim removes, oldest first, the records of a kind that are too many or too old.
func (l *Log) trim(ctx context.Context, k kind, now time.Time) error {
	var surplus int64 // the latest record that is one too many
	err := l.st.Get(ctx, []any{&surplus}, `SELECT seq FROM paddock_audit WHERE tenant = $1 AND action = $2
		ORDER BY seq DESC LIMIT 1 OFFSET $3`, k.tenant, k.action, l.rows)
	if err != nil && !errors.Is(err, state.ErrNoRows) {
		return err
	}
	for {
		n, err := l.st.Exec(ctx, `DELETE FROM paddock_audit WHERE tenant = $1 AND (seq <= $3 OR recorded < $4) AND seq IN
			(SELECT seq FROM paddock_audit WHERE tenant = $1 AND action = $2 ORDER BY seq LIMIT $5)`,
			k.tenant, k.action, surplus, now.Add(-l.age).UnixMilli(), rowsPerDelete)
		if err != nil || n < rowsPerDelete {
			return err
		}
	}
}
