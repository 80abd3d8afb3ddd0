package replica

import (
	"context"
	"errors"
	"os"
	"time"
)

// alone is the id in the row of a server that is no replica. Such a server takes every
// sandbox for its own, so no other may run beside it. The row's address names its machine
// and folder, whose lock lets it take its own row again at once after a crash.
const alone = "alone"

var errNotAlone = errors.New("another server without --replica is using this database: stop it first, and if it was killed, wait for its lease to end")

func (s *Self) joinAlone(ctx context.Context) error {
	host, _ := os.Hostname() // without one, the folder alone tells servers apart
	s.address = host + ":" + s.state.Dir
	renew := func(ctx context.Context) error {
		n, err := s.state.Exec(ctx, `INSERT INTO paddock_replicas AS r (id, address, expires) VALUES ($1, $2, `+now+` + $3)
			ON CONFLICT (id) DO UPDATE SET expires = excluded.expires WHERE r.address = excluded.address`, alone, s.address, s.c.Lease.Milliseconds())
		if err == nil && n == 0 {
			return errNotAlone
		}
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
				if errors.Is(renew(ctx), errNotAlone) { // The next makes up for any other failure.
					s.c.Expelled()
				}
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
