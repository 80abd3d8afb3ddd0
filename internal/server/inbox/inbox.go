// Package inbox holds the approvals that wait for a person: calls of paused runs and
// tasks, and requests that a sandbox's firewall holds. Each is a row, which takes one verdict.
package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// The kinds of approval.
const (
	kindScript = "script"
	kindEgress = "egress"
	kindTask   = "task"
)

const (
	// Poll is how soon a change that another server made is noticed.
	Poll       = 500 * time.Millisecond
	sweepEvery = time.Minute
)

// A row counts until alive. Its subject is its run, task or sandbox. If it is automatic, its
// run should go on at due, which is set from the verdict until the row is withdrawn.
var migrations = [][]string{{
	`CREATE TABLE paddock_approvals (
		place $SERIAL, id TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, subject TEXT NOT NULL,
		alive BIGINT NOT NULL, automatic BOOLEAN NOT NULL, body $BYTES NOT NULL,
		verdict $BYTES, answered BIGINT, due BIGINT)`,
	`CREATE INDEX paddock_approvals_tenant ON paddock_approvals (tenant, place)`,
	`CREATE INDEX paddock_approvals_subject ON paddock_approvals (subject)`,
	`CREATE INDEX paddock_approvals_due ON paddock_approvals (due)`,
}, {
	`CREATE TABLE paddock_unrecorded (approval TEXT PRIMARY KEY, tenant TEXT NOT NULL, due BIGINT NOT NULL, body $BYTES NOT NULL)`,
}}

// Inbox is safe for concurrent use.
type Inbox struct {
	Changes
	st   *state.State
	log  *audit.Log
	runs Runs
}

// Open returns the inbox. Its background work ends with ctx.
func Open(ctx context.Context, st *state.State, log *audit.Log) (*Inbox, error) {
	if err := st.Migrate(ctx, "inbox", migrations...); err != nil {
		return nil, err
	}
	in := &Inbox{st: st, log: log}
	go in.sweep(ctx)
	return in, nil
}

// sweep deletes rows that have long ceased to count.
func (in *Inbox) sweep(ctx context.Context) {
	for tick := time.Tick(sweepEvery); ; {
		_, _ = in.st.Exec(ctx, `DELETE FROM paddock_approvals WHERE alive < $1`, now()-time.Hour.Milliseconds()) // The next sweep tries again.
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

func now() int64 { return time.Now().UnixMilli() }

func purpose(column, tenant, id string) string {
	return fmt.Sprintf("approval 1 %s %s %s", column, tenant, id)
}

func subject(a *api.Approval) string { return a.Run + a.Task + a.Sandbox }

func (in *Inbox) insert(ctx context.Context, c state.Conn, tenant string, a *api.Approval, alive time.Time, automatic bool) error {
	a.ID, a.Created = state.NewID(16), time.Now().UTC()
	body, err := in.st.Seal(a, purpose("body", tenant, a.ID))
	if err == nil {
		_, err = c.Exec(ctx, `INSERT INTO paddock_approvals (id, tenant, subject, alive, automatic, body) VALUES ($1, $2, $3, $4, $5, $6)`,
			a.ID, tenant, subject(a), alive.UnixMilli(), automatic, body)
	}
	return err
}

var (
	errGone     = api.NotFound.Errorf("no such approval waits: it was answered or withdrawn, or has expired")
	errAnswered = api.Conflict.Errorf("the approval has been answered already")
)

// get returns an approval that has no verdict.
func (in *Inbox) get(ctx context.Context, c state.Conn, tenant, id string) (*api.Approval, error) {
	var body []byte
	var answered bool
	if !IsID(id) {
		return nil, errGone
	}
	switch err := c.Get(ctx, []any{&body, &answered}, `SELECT body, verdict IS NOT NULL FROM paddock_approvals WHERE id = $1 AND tenant = $2 AND alive > $3`, id, tenant, now()); {
	case errors.Is(err, state.ErrNoRows):
		return nil, errGone
	case err != nil:
		return nil, err
	case answered:
		return nil, errAnswered
	}
	a := &api.Approval{}
	return a, in.st.Unseal(body, purpose("body", tenant, id), a)
}

// IsID reports whether text has the form of the id of an approval or a run. Other text
// need not be fit for a database.
func IsID(text string) bool {
	for _, c := range text {
		if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return len(text) == 32
}

// Decision is a verdict that has been stored.
type Decision struct {
	approval *api.Approval
	entry    entry
}

// Decide stores a verdict, which is the only way to give one. Of several for one
// approval, one succeeds. Once tx is committed, the caller must [Inbox.Announce] it.
func (in *Inbox) Decide(ctx context.Context, tx state.Conn, by route.Caller, id string, v api.Verdict) (Decision, error) {
	if err := by.Require(route.Approve, "answer an approval"); err != nil {
		return Decision{}, err
	}
	a, err := in.get(ctx, tx, by.Tenant, id)
	if err != nil {
		return Decision{}, err
	}
	sealed, err := in.st.Seal(v, purpose("verdict", by.Tenant, id))
	if err != nil {
		return Decision{}, err
	}
	n, err := tx.Exec(ctx, `UPDATE paddock_approvals SET verdict = $1, answered = $2, due = CASE WHEN automatic THEN CAST($3 AS BIGINT) END
		WHERE id = $4 AND verdict IS NULL`, sealed, now(), now()+leastRetry.Milliseconds(), id)
	if err != nil {
		return Decision{}, err
	} else if n == 0 {
		return Decision{}, errAnswered
	}
	e := entry{by.Tenant, by.ID, subject(a), detail{id, a.Kind, a.Function, v}}
	return Decision{a, e}, in.owe(ctx, tx, e)
}
