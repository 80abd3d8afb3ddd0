package runs

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/script"
)

// start runs a script, with the functions of h if that is not nil, and keeps it if it pauses.
func (s *Service) start(ctx context.Context, by route.Caller, n *api.NewRun, h *host) (*api.Run, *script.Result, error) {
	p := setup{Tools: n.Tools, Limits: n.Limits}
	if h != nil {
		p.Functions = h.functions
	}
	if err := p.addRules(n.Ask); err != nil {
		return nil, nil, err
	} else if err := s.checkNames(by.Tenant, &p); err != nil {
		return nil, nil, err
	}
	var input any
	if len(n.Input) > 0 {
		var v script.Value
		if err := v.UnmarshalJSON(n.Input); err != nil {
			return nil, nil, api.Invalid.Errorf("input: %.300s", err.Error())
		}
		input = v
	}
	leave, err := s.admit(by.Tenant, by.Quotas.Runs)
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	began := time.Now()
	room := func(ctx context.Context) error { return roomToPause(ctx, s.st.Conn, by) }
	res := s.execute(guarded(ctx, room), by.Tenant, &p, h, n.Source, input)
	if err := s.refusal(ctx, res); err != nil {
		return nil, nil, err
	}
	if res.Status != script.StatusInterrupted {
		return view(res), res, nil
	}
	ctx, cancel := lasting(ctx)
	defer cancel()
	made := res.Continuation
	open := questions(res)
	shown := view(res)
	if res.Status != script.StatusInterrupted {
		return shown, res, s.retire(ctx, s.st.Conn, by.Tenant, made)
	}
	var rec *record
	err = s.st.Exclusive(ctx, func(tx state.Conn) error {
		if err := roomToPause(ctx, tx, by); err != nil {
			return err
		}
		// From before the pause, so that every continuation of the run outlasts it.
		rec = &record{tenant: by.Tenant, expires: began.Add(pausedLife), setup: p, Source: n.Source, Quota: by.Quotas.Runs, Run: api.Run{RunID: res.RunID}}
		return s.advance(ctx, tx, rec, res, *shown, open)
	})
	if _, refused := errors.AsType[*api.Error](err); refused { // After another error, the row may exist.
		err = errors.Join(err, s.retire(ctx, s.st.Conn, by.Tenant, made))
	}
	if err != nil {
		return nil, nil, err
	}
	return &rec.Run, res, nil
}

func roomToPause(ctx context.Context, c state.Conn, by route.Caller) error {
	var n int
	err := c.Get(ctx, []any{&n}, `SELECT count(*) FROM paddock_runs WHERE tenant = $1 AND waiting AND expires > $2`, by.Tenant, time.Now().UnixMilli())
	if err == nil && n >= by.Quotas.PausedRuns {
		return api.Quota.Errorf("the run had to pause, but the tenant has %d paused runs, and its quota is %d: answer or delete some. Calls before the pause have had their effects", n, by.Quotas.PausedRuns)
	}
	return err
}

// refusal returns an error for a result that says nothing about the program.
func (s *Service) refusal(ctx context.Context, res *script.Result) error {
	if res.Error == nil {
		return nil
	}
	switch e := res.Error; e.Code {
	case script.CodeInvalid:
		return api.Invalid.Errorf("%s", e.Message)
	case script.CodeBusy:
		return api.RateLimited.Errorf("%s", e.Message)
	case script.CodeCanceled:
		if ctx.Err() != nil && s.life.Err() == nil {
			return context.Cause(ctx)
		}
		return errClosing
	case script.CodeContinuation:
		if own, ok := errors.AsType[storeError](e); ok {
			return own.error
		}
	case script.CodeWorker:
		s.logger.Error("a script's process failed", "run", res.RunID, "error", e.Message)
	}
	return nil
}
