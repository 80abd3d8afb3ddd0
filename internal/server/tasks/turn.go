package tasks

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/replica"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// patience is how long a request waits for a run to end, as one does whose client has just left.
const patience = 3 * time.Second

var (
	errClosing = api.Unavailable.Errorf("the server is shutting down")
	errRunning = api.Conflict.Errorf("the task is running for another request: wait for it, or stop its sandbox")
	errDeleted = api.Conflict.Errorf("the task was deleted")
)

// turn is the right to run or change a task. The service's map keeps requests apart, and
// the row's holder keeps replicas apart.
type turn struct {
	cancel context.CancelCauseFunc
	over   chan struct{}
}

// hold does work in a task's turn, on its row as that is then. With a cause, it first
// ends whoever has the turn. A task that another replica holds sends the request there.
func (s *Service) hold(ctx context.Context, tenant, id string, oust error, work func(context.Context, context.CancelCauseFunc, *record) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	own := &turn{cancel, make(chan struct{})}
	if err := s.take(ctx, id, own, oust); err != nil {
		return err
	}
	defer func() {
		s.letGo(id)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.turns, id)
		close(own.over)
		s.held.Done()
		s.c.Inbox.Notify(id)
	}()
	if err := s.claim(ctx, id); err != nil {
		return err
	}
	rec, err := s.load(ctx, tenant, id)
	if err != nil {
		return err
	}
	return work(ctx, cancel, rec)
}

func (s *Service) take(ctx context.Context, id string, own *turn, oust error) error {
	var enough <-chan time.Time
	if oust == nil {
		enough = time.After(patience)
	}
	for {
		s.mu.Lock()
		other, closed := s.turns[id], s.closed
		if other == nil && !closed {
			s.turns[id] = own
			s.held.Add(1)
		}
		s.mu.Unlock()
		switch {
		case closed:
			return errClosing
		case other == nil:
			return nil
		case oust != nil:
			other.cancel(oust)
		}
		select {
		case <-other.over:
		case <-enough:
			return errRunning
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// isHeld is true of a row whose holder is alive.
const isHeld = `(holder IS NOT NULL AND (holder = '' OR holder IN (SELECT id FROM paddock_replicas)))`

func (s *Service) claim(ctx context.Context, id string) error {
	self := s.c.Replica
	if err := self.Check(); err != nil {
		return err
	}
	var holder string
	lasting, cancel := lasting(ctx)
	defer cancel()
	// Two replicas that race must each see the other's row among the living.
	err := s.st.Exclusive(lasting, func(tx state.Conn) error {
		return tx.Get(lasting, []any{&holder}, `UPDATE paddock_tasks SET holder = CASE WHEN `+isHeld+` THEN holder ELSE $1 END WHERE id = $2 RETURNING holder`, self.ID, id)
	})
	switch {
	case errors.Is(err, state.ErrNoRows):
		return notFound(id)
	case err == nil && holder != self.ID:
		return errors.Join(errRunning, replica.Elsewhere(ctx, holder))
	}
	return err
}

// After a failure of letGo, requests for the task still come here, and the next tries again.
func (s *Service) letGo(id string) {
	ctx, cancel := lasting(context.Background())
	defer cancel()
	if _, err := s.st.Exec(ctx, `UPDATE paddock_tasks SET holder = NULL WHERE id = $1 AND holder = $2`, id, s.c.Replica.ID); err != nil {
		s.c.Logger.Error("could not let go of a task", "task", id, "error", err)
	}
}

// lasting is for a write that a caller who leaves must not cut short.
func lasting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}
