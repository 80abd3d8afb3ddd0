package replica

import (
	"context"
	"errors"
	"time"
)

// alone is the id in the row of a server that is no replica. Such a server takes every
// sandbox for its own, so it and replicas must never run at once.
const alone = "alone"

func (s *Self) joinAlone(ctx context.Context) error {
	renew := func(ctx context.Context) error {
		_, err := s.state.Exec(ctx, `INSERT INTO paddock_replicas (id, address, expires) VALUES ($1, '', `+now+` + $2)
			ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`, alone, s.c.Lease.Milliseconds())
		return err
	}
	if _, err := s.state.Exec(ctx, `DELETE FROM paddock_replicas WHERE expires <= `+now); err != nil {
		return err
	} else if err := renew(ctx); err != nil {
		return err
	}
	s.start(ctx, func(ctx context.Context) {
		for tick := time.Tick(s.c.Lease / 4); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				_ = renew(ctx) // The next makes up for it.
			}
		}
	})
	return s.refuseBeside(ctx, `id <> $1`, "replicas are using this database: give this server --replica too")
}

// refuseBeside leaves again if a live row fits a condition on [alone]. Each server writes
// its own row first, so of two that start at once at least one sees the other.
func (s *Self) refuseBeside(ctx context.Context, condition, why string) error {
	var others int
	err := s.state.Get(ctx, []any{&others}, `SELECT count(*) FROM paddock_replicas WHERE `+condition+` AND expires > `+now, alone)
	if err == nil && others > 0 {
		err = errors.New(why)
	}
	if err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}
