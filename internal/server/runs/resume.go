package runs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/script"
)

const maxReason = 1000

var (
	errElsewhere = api.Conflict.Errorf("the run is being resumed elsewhere")
	errOvertaken = api.Conflict.Errorf("another resume has gone on with the run, so these answers were not used")
)

// resume goes on with a run, with the caller's answers and the inbox's. Without any it
// returns the run as it is.
func (s *Service) resume(ctx context.Context, by route.Caller, id string, r *api.Resume, h *host) (*record, error) {
	// A run that needs no caller does not lose a call's outcome because one has left.
	ctx, release, err := s.takeTurn(ctx, by.Tenant, id, h != nil && len(h.functions) > 0)
	if err != nil {
		return nil, err
	}
	defer release()
	leave, err := s.admit(by.Tenant, by.Quotas.Runs)
	if err != nil {
		return nil, err
	}
	defer leave()
	var own map[string]any
	var decisions []inbox.Decision
	err = s.change(ctx, by.Tenant, id, func(ctx context.Context, tx state.Conn, rec *record) (err error) {
		if !rec.waiting() && len(r.Answers) > 0 {
			return api.Conflict.Errorf("the run has %s, and takes no more answers", rec.Run.Status)
		} else if !rec.waiting() {
			return nil
		}
		if own, decisions, err = s.takeAnswers(ctx, tx, by, rec, r.Answers); err != nil {
			return err
		} else if err = cmp.Or(rec.checkHost(h), rec.addRules(r.Ask)); err != nil {
			return err
		}
		// With the verdicts, so that whoever goes on with those is under these rules.
		rec.Quota, rec.Limits = by.Quotas.Runs, api.RunLimits{
			TimeoutMS:   cmp.Or(r.Limits.TimeoutMS, rec.Limits.TimeoutMS),
			MemoryBytes: cmp.Or(r.Limits.MemoryBytes, rec.Limits.MemoryBytes),
			Calls:       cmp.Or(r.Limits.Calls, rec.Limits.Calls),
		}
		return s.save(ctx, tx, rec)
	})
	if err == nil {
		err = s.inbox.Announce(ctx, decisions...)
	}
	if err != nil {
		return nil, err
	}
	return s.proceed(ctx, by.Tenant, id, own, h)
}

// takeAnswers passes verdicts to the inbox, which checks the key, and returns the
// other answers. A verdict may be repeated, but not changed.
func (s *Service) takeAnswers(ctx context.Context, tx state.Conn, by route.Caller, rec *record, given map[string]api.JSON) (own map[string]any, decisions []inbox.Decision, _ error) {
	stored, err := s.inbox.Verdicts(ctx, tx, rec.tenant, rec.Run.RunID)
	if err != nil {
		return nil, nil, err
	}
	own = map[string]any{}
	for _, id := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(rec.Run.Interruptions, func(in api.Interruption) bool { return in.ID == id })
		if i < 0 {
			return nil, nil, api.Conflict.Errorf("the run has no open interruption %.100q", id)
		}
		var answer script.Value
		if err := answer.UnmarshalJSON(given[id]); err != nil {
			return nil, nil, api.Invalid.Errorf("the answer to %s: %.300s", id, err.Error())
		}
		listed := rec.Run.Interruptions[i].Approval
		if listed == "" {
			own[id] = answer
			continue
		}
		if err := by.Require(route.Approve, "answer an approval"); err != nil {
			return nil, nil, err
		}
		approved, reason, valid := approval.Verdict(answer)
		if !valid || utf8.RuneCountInString(reason) > maxReason {
			return nil, nil, api.Invalid.Errorf("the answer to %s must be true, false or {approved, reason}, with a reason of at most %d characters", id, maxReason)
		}
		verdict := api.Verdict{Approved: approved, Reason: reason}
		if earlier, ok := stored[listed]; ok && earlier == verdict {
			continue
		}
		d, err := s.inbox.Decide(ctx, tx, by, listed, verdict)
		if err != nil {
			return nil, nil, err
		}
		decisions = append(decisions, d)
	}
	return own, decisions, nil
}

// Answered implements [inbox.Runs]. The verdict stands whatever befalls the run, so a
// setback is no error here: the run shows it, and is tried again.
func (s *Service) Answered(ctx context.Context, tenant, id string) (*api.Run, error) {
	rec, err := s.current(ctx, tenant, id)
	if err == nil && rec.automatic() && rec.waiting() {
		var next *record
		if next, err = s.proceedAlone(ctx, rec); err == nil {
			rec = next
		} else if _, known := errors.AsType[*api.Error](err); known {
			rec, err = s.current(ctx, tenant, id)
		}
	}
	if errors.Is(err, errNoRun) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &rec.Run, nil
}

func (s *Service) proceedAlone(ctx context.Context, rec *record) (*record, error) {
	ctx, release, err := s.takeTurn(ctx, rec.tenant, rec.Run.RunID, false)
	if err != nil {
		return nil, err
	}
	defer release()
	leave, err := s.admit(rec.tenant, rec.Quota)
	if err != nil {
		return nil, err
	}
	defer leave()
	return s.proceed(ctx, rec.tenant, rec.Run.RunID, nil, nil)
}

// proceed resumes a run for as long as there are answers. It is for the holder of the turn.
func (s *Service) proceed(ctx context.Context, tenant, id string, own map[string]any, h *host) (_ *record, err error) {
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	for {
		rec, err := s.current(ctx, tenant, id)
		if err != nil {
			return nil, err
		}
		res, err := s.step(ctx, rec, own, h)
		if res == nil && err == nil {
			return rec, nil
		}
		if res != nil {
			err = cmp.Or(s.conclude(ctx, rec, res), err)
		}
		if err != nil {
			return nil, err
		}
		own = nil
	}
}

// step returns the result of the resume of a run's present pause, whoever made it, or
// nil if there is nothing to resume with. It has an error too if own went unused.
func (s *Service) step(ctx context.Context, rec *record, own map[string]any, h *host) (*script.Result, error) {
	var overtaken error
	if len(own) > 0 {
		overtaken = errOvertaken
	}
	if !rec.waiting() {
		return nil, overtaken
	}
	paused, err := s.runner.Inspect(ctx, rec.Continuation, rec.tenant)
	if err != nil {
		return nil, err
	} else if paused.Resumed != nil {
		return paused.Resumed, overtaken
	}
	answers, used := map[string]any{}, 0
	verdicts := map[string]api.JSON{}
	for _, in := range rec.Run.Interruptions {
		verdicts[in.ID] = in.Answer
	}
	for _, in := range paused.Interruptions {
		mine, given := own[in.ID]
		var verdict script.Value
		switch {
		case approval.IsRequest(in.Payload):
			if stored := verdicts[in.ID]; stored != nil && verdict.UnmarshalJSON(stored) == nil {
				answers[in.ID] = verdict
			}
		case given:
			answers[in.ID], used = mine, used+1
		case in.Answer != nil:
			answers[in.ID] = *in.Answer
		}
	}
	if used < len(own) {
		return nil, errOvertaken
	} else if len(answers) == 0 {
		return nil, nil
	}
	// Another server may delete the run, or end it at a limit, which leaves its journal open.
	res := s.replay(guarded(ctx, func(ctx context.Context) error {
		if stepped, err := s.stepped(ctx, rec); err != nil || !stepped {
			return err
		}
		return errElsewhere
	}), rec, h, answers)
	switch err := s.refusal(ctx, res); {
	case err != nil:
		return nil, err
	case res.Error == nil || res.Error.Code != script.CodeContinuation:
		return res, nil
	case errors.Is(res.Error, script.ErrResumeInProgress):
		return nil, errElsewhere
	case errors.Is(res.Error, script.ErrAlreadyResumed):
		return s.step(ctx, rec, own, h)
	}
	return nil, cmp.Or[error](s.noteSetback(ctx, rec, res.Error), api.Conflict.Errorf("%s", res.Error.Message))
}

// conclude writes down the result that follows from's pause, unless another has.
func (s *Service) conclude(ctx context.Context, from *record, res *script.Result) error {
	made := res.Continuation
	open := questions(res)
	shown := view(res)
	return s.change(ctx, from.tenant, from.Run.RunID, func(ctx context.Context, tx state.Conn, rec *record) error {
		if rec.step != from.step {
			return nil
		}
		if res.Continuation != made {
			if err := s.retire(ctx, tx, rec.tenant, made); err != nil {
				return err
			}
		}
		return s.advance(ctx, tx, rec, res, *shown, open)
	})
}

func (s *Service) noteSetback(ctx context.Context, from *record, setback *script.Error) error {
	return s.change(ctx, from.tenant, from.Run.RunID, func(ctx context.Context, tx state.Conn, rec *record) error {
		if rec.step != from.step {
			return nil
		}
		rec.Run.Error = viewError(setback)
		return s.save(ctx, tx, rec)
	})
}
