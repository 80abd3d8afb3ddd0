package inbox

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// The time between attempts to go on with a run grows with the age of its verdict.
const (
	leastRetry = 2 * time.Second
	mostRetry  = 5 * time.Minute
)

// Runs keeps the runs whose calls wait in the inbox.
type Runs interface {
	// Source returns a run's script.
	Source(ctx context.Context, tenant, run string) (string, error)
	// Answered goes on with a run if that needs no caller, and returns it as it is then.
	Answered(ctx context.Context, tenant, run string) (*api.Run, error)
}

// Serve names the keeper of runs. It comes before any request.
func (in *Inbox) Serve(runs Runs) { in.runs = runs }

// Add lists a call of a run or a task, and gives it an id. If the run is automatic, it is
// [Inbox.Due] from the verdict on.
func (in *Inbox) Add(ctx context.Context, tx state.Conn, tenant string, a *api.Approval, automatic bool) error {
	if a.Kind = kindScript; a.Task != "" {
		a.Kind = kindTask
	}
	return in.insert(ctx, tx, tenant, a, a.Expires, automatic)
}

// Withdraw deletes an approval, with its verdict.
func (in *Inbox) Withdraw(ctx context.Context, tx state.Conn, id string) error {
	_, err := tx.Exec(ctx, `DELETE FROM paddock_approvals WHERE id = $1`, id)
	return err
}

// Verdicts returns those that a run or a task has been given, by the id of the approval.
func (in *Inbox) Verdicts(ctx context.Context, c state.Conn, tenant, run string) (map[string]api.Verdict, error) {
	verdicts := map[string]api.Verdict{}
	return verdicts, c.Each(ctx, func(scan state.Scan) error {
		var id string
		var sealed []byte
		var v api.Verdict
		err := scan(&id, &sealed)
		if err == nil {
			err = in.st.Unseal(sealed, purpose("verdict", tenant, id), &v)
		}
		verdicts[id] = v
		return err
	}, `SELECT id, verdict FROM paddock_approvals WHERE subject = $1 AND tenant = $2 AND verdict IS NOT NULL`, run, tenant)
}

// Due returns some automatic runs that have not yet gone on with a verdict, as a
// tenant for each run's id, and puts off their next turn.
func (in *Inbox) Due(ctx context.Context) (map[string]string, error) {
	tenants, ages, at := map[string]string{}, map[string]int64{}, now()
	err := in.st.Each(ctx, func(scan state.Scan) error {
		var run, tenant string
		var answered int64
		err := scan(&run, &tenant, &answered)
		tenants[run], ages[run] = tenant, at-answered
		return err
	}, `SELECT subject, tenant, answered FROM paddock_approvals WHERE due <= $1 AND alive > $1 ORDER BY due LIMIT 32`, at)
	for run, age := range ages {
		if err == nil {
			pause := min(max(age/4, leastRetry.Milliseconds()), mostRetry.Milliseconds())
			_, err = in.st.Exec(ctx, `UPDATE paddock_approvals SET due = $1 WHERE subject = $2 AND due IS NOT NULL`, at+pause, run)
		}
	}
	return tenants, err
}
