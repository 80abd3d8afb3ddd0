package fleet

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/replica"
)

// Among replicas, only a sandbox's owner may run it or change its row. A replica owns
// those that hold processes there, and any other for as long as it has its turn. A server
// that is alone has the empty id, and so owns them all.

// own makes this replica the owner, and reads the row as it then is.
func (f *Fleet) own(ctx context.Context, e *entry) error {
	self := f.c.Replica
	for {
		if err := self.Check(); err != nil || e.live.Load() != nil {
			return err
		}
		if self.ID != "" {
			if _, err := f.state.Exec(context.WithoutCancel(ctx), `UPDATE paddock_sandboxes SET owner = $1 WHERE id = $2 AND owner = ''`, self.ID, e.key); err != nil {
				return err
			}
		}
		switch rows, err := f.query(context.WithoutCancel(ctx), "id = $1", e.key); {
		case err != nil:
			return err
		case len(rows) == 0:
			return notFound(e.key)
		case rows[0].owner == self.ID:
			e.row.Store(&rows[0])
			return nil
		case rows[0].owner != "":
			return replica.Elsewhere(ctx, rows[0].owner)
		}
	}
}

// disown lets go of a sandbox that holds no processes. After a failure, requests for it
// still come here, and the next tries again.
func (f *Fleet) disown(e *entry) {
	if row := e.row.Load(); f.c.Replica.ID != "" && row != nil && e.live.Load() == nil {
		_, err := f.state.Exec(context.Background(), `UPDATE paddock_sandboxes SET owner = '' WHERE id = $1 AND owner = $2`, row.ID, f.c.Replica.ID)
		f.logged("let go of a sandbox", row.ID, err)
	}
}

// free notes that the sandboxes of the replicas that have gone hold no processes. For a
// server that is alone, which calls it as it starts, that is all of them.
func (f *Fleet) free(ctx context.Context) error {
	_, err := f.state.Exec(ctx, `UPDATE paddock_sandboxes SET owner = '', state = CASE state WHEN 'deleting' THEN state ELSE 'stopped' END
		WHERE (owner <> '' OR state IN ('running', 'paused')) AND owner NOT IN (SELECT id FROM paddock_replicas)`)
	return err
}

// Running describes the sandboxes that hold processes on any replica, of every tenant.
// The caller must then check a [Info.Token].
func (f *Fleet) Running(ctx context.Context) (all []Info, _ error) {
	if f.c.Replica.ID == "" {
		for _, l := range f.Awake() {
			all = append(all, l.Info())
		}
		return all, nil
	}
	// Strangers can cause this, so those that ask at about one time share a query.
	select {
	case result := <-f.running.DoChan("", func() (any, error) {
		time.Sleep(50 * time.Millisecond)
		f.running.Forget("")
		return f.query(f.life, "state IN ('running', 'paused')")
	}):
		return result.Val.([]Info), result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
