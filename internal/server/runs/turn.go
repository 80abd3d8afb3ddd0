package runs

import "context"

type turnKey struct{ tenant, run string }

// turn is held by the one resume of a run that is at work in this process. It only
// spares the others a wait on the run's journal, which is what keeps servers apart.
type turn struct {
	cancel context.CancelCauseFunc
	over   chan struct{}
}

// takeTurn waits for a run's turn. The context of the turn ends with the service, and
// with ctx only if it is tied.
func (s *Service) takeTurn(ctx context.Context, tenant, id string, tied bool) (_ context.Context, release func(), _ error) {
	key := turnKey{tenant, id}
	for {
		s.mu.Lock()
		if s.life.Err() != nil {
			s.mu.Unlock()
			return nil, nil, errClosing
		}
		other := s.turns[key]
		if other == nil {
			break
		}
		s.mu.Unlock()
		select {
		case <-other.over:
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
	defer s.mu.Unlock()
	if !tied {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(errClosing) })
	t := &turn{cancel, make(chan struct{})}
	s.turns[key] = t
	s.background.Add(1)
	return ctx, func() {
		stop()
		cancel(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.turns, key)
		close(t.over)
		s.background.Done()
	}, nil
}

func (s *Service) busy(tenant, id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turns[turnKey{tenant, id}] != nil
}

func (s *Service) cancelTurn(tenant, id string, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.turns[turnKey{tenant, id}]; t != nil {
		t.cancel(cause)
	}
}
