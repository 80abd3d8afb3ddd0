package runs

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/script"
)

// A run's step counts the results that have been written down.
var migrations = [][]string{{
	`CREATE TABLE paddock_runs (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, waiting BOOLEAN NOT NULL, step BIGINT NOT NULL, expires BIGINT NOT NULL, body $BYTES NOT NULL)`,
	`CREATE INDEX paddock_runs_tenant ON paddock_runs (tenant, waiting)`,
	`CREATE INDEX paddock_runs_expires ON paddock_runs (expires)`,
	`CREATE TABLE paddock_logins (tenant TEXT NOT NULL, name TEXT NOT NULL, body $BYTES NOT NULL, PRIMARY KEY (tenant, name))`,
}}

// record is a run that has paused at some time.
type record struct {
	tenant  string
	step    int64
	expires time.Time

	setup
	Source string `json:"source"`
	// Quota is that of scripts in progress, for when no caller is at hand to say.
	Quota        int     `json:"quota"`
	Continuation string  `json:"continuation,omitempty"`
	Run          api.Run `json:"run"`
}

func (rec *record) waiting() bool { return rec.Run.Status == interrupted }

func (rec *record) purpose() string { return "run 1 " + rec.tenant + " " + rec.Run.RunID }

var errNoRun = api.NotFound.Errorf("no run is kept under that id: it never paused, or has expired or been deleted")

func (s *Service) load(ctx context.Context, c state.Conn, tenant, id string) (*record, error) {
	if !inbox.IsID(id) {
		return nil, errNoRun
	}
	rec := &record{tenant: tenant, Run: api.Run{RunID: id}}
	var body []byte
	var expires int64
	err := c.Get(ctx, []any{&rec.step, &expires, &body}, `SELECT step, expires, body FROM paddock_runs WHERE id = $1 AND tenant = $2 AND expires > $3`, id, tenant, time.Now().UnixMilli())
	if errors.Is(err, state.ErrNoRows) {
		return nil, errNoRun
	} else if err != nil {
		return nil, err
	}
	rec.expires = time.UnixMilli(expires)
	return rec, s.st.Unseal(body, rec.purpose(), rec)
}

// stepped reports whether another result has been written down since rec was loaded.
func (s *Service) stepped(ctx context.Context, rec *record) (bool, error) {
	var step int64
	err := s.st.Get(ctx, []any{&step}, `SELECT step FROM paddock_runs WHERE id = $1`, rec.Run.RunID)
	if errors.Is(err, state.ErrNoRows) {
		err = errNoRun
	}
	return step != rec.step, err
}

// save is for a transaction that has loaded the record, or makes it.
func (s *Service) save(ctx context.Context, tx state.Conn, rec *record) error {
	body, err := s.st.Seal(rec, rec.purpose())
	if err == nil {
		_, err = tx.Exec(ctx, `INSERT INTO paddock_runs (id, tenant, waiting, step, expires, body) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (id) DO UPDATE SET waiting = excluded.waiting, step = excluded.step, expires = excluded.expires, body = excluded.body`,
			rec.Run.RunID, rec.tenant, rec.waiting(), rec.step, rec.expires.UnixMilli(), body)
	}
	return err
}

// change runs f on a run in a transaction, which a caller that leaves does not cut short.
func (s *Service) change(ctx context.Context, tenant, id string, f func(context.Context, state.Conn, *record) error) error {
	ctx, cancel := lasting(ctx)
	defer cancel()
	defer s.inbox.Notify(id)
	return s.st.Exclusive(ctx, func(tx state.Conn) error {
		rec, err := s.load(ctx, tx, tenant, id)
		if err != nil {
			return err
		}
		return f(ctx, tx, rec)
	})
}

func lasting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
}

// advance saves a result as the run's next step. Approvals that are still open keep
// their place in the inbox, and any verdict that has come meanwhile.
func (s *Service) advance(ctx context.Context, tx state.Conn, rec *record, res *script.Result, shown api.Run, open []question) error {
	listed, whole := map[string]string{}, home.Parked{}
	for _, in := range rec.Run.Interruptions {
		if in.Approval != "" {
			listed[in.ID] = in.Approval
		}
	}
	for _, log := range rec.Run.Logs {
		whole.Logs = append(whole.Logs, script.Log(log))
	}
	whole.Note(res)
	if err := s.retire(ctx, tx, rec.tenant, rec.Continuation); err != nil {
		return err
	}
	shown.RunID, shown.Logs = rec.Run.RunID, viewLogs(whole.Logs)
	rec.step, rec.Continuation, rec.Run = rec.step+1, res.Continuation, shown
	if !rec.waiting() {
		rec.expires = time.Now().Add(endedLife)
	}
	for _, q := range open {
		if q.Approval = listed[q.ID]; q.sent != nil && q.Approval == "" {
			a := &api.Approval{Run: shown.RunID, Function: q.Function, Arguments: q.sent, Payload: q.Payload, Expires: rec.expires.UTC()}
			if err := s.inbox.Add(ctx, tx, rec.tenant, a, rec.automatic()); err != nil {
				return err
			}
			q.Approval = a.ID
		}
		delete(listed, q.ID)
		rec.Run.Interruptions = append(rec.Run.Interruptions, q.Interruption)
	}
	for _, id := range listed {
		if err := s.inbox.Withdraw(ctx, tx, id); err != nil {
			return err
		}
	}
	return s.save(ctx, tx, rec)
}

// current returns a run whose interruptions have the inbox's verdicts as their answers.
func (s *Service) current(ctx context.Context, tenant, id string) (*record, error) {
	// In this order, a step in between cannot make an answered approval look open.
	verdicts := map[string]api.Verdict{}
	if inbox.IsID(id) {
		var err error
		if verdicts, err = s.inbox.Verdicts(ctx, s.st.Conn, tenant, id); err != nil {
			return nil, err
		}
	}
	rec, err := s.load(ctx, s.st.Conn, tenant, id)
	if err != nil {
		return nil, err
	}
	for i, in := range rec.Run.Interruptions {
		if v, ok := verdicts[in.Approval]; ok {
			rec.Run.Interruptions[i].Answer, _ = json.Marshal(v) // It always encodes.
		}
	}
	return rec, nil
}

// Source implements [inbox.Runs].
func (s *Service) Source(ctx context.Context, tenant, id string) (string, error) {
	rec, err := s.load(ctx, s.st.Conn, tenant, id)
	if err != nil {
		return "", err
	}
	return rec.Source, nil
}
