package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// strayAfter is how long an entry is left to the server that stored it.
const strayAfter = 2 * time.Minute

// entry is what the audit log is to say of a verdict. It is stored in the verdict's
// transaction and deleted once the log has it, so a crash can repeat it but not lose it.
type entry struct {
	Tenant  string `json:"tenant"`
	Key     string `json:"key"`
	Subject string `json:"subject"`
	Detail  detail `json:"detail"`
}

type detail struct {
	Approval string `json:"approval"`
	Kind     string `json:"kind"`
	Function string `json:"function"`
	api.Verdict
}

func (in *Inbox) owe(ctx context.Context, tx state.Conn, e entry) error {
	body, err := in.st.Seal(e, purpose("entry", e.Tenant, e.Detail.Approval))
	if err == nil {
		_, err = tx.Exec(ctx, `INSERT INTO paddock_unrecorded (approval, tenant, due, body) VALUES ($1, $2, $3, $4)`,
			e.Detail.Approval, e.Tenant, now()+strayAfter.Milliseconds(), body)
	}
	return err
}

// Announce writes decisions to the audit log, and only then wakes whoever waits for them.
func (in *Inbox) Announce(ctx context.Context, decisions ...Decision) error {
	var entries []entry
	for _, d := range decisions {
		defer in.Notify(d.approval.ID)
		defer in.Notify(d.approval.Run + d.approval.Task)
		entries = append(entries, d.entry)
	}
	return in.record(ctx, entries)
}

// RecordStrays writes to the audit log the verdicts that a crash has kept from it.
func (in *Inbox) RecordStrays(ctx context.Context) error {
	var entries []entry
	err := in.st.Each(ctx, func(scan state.Scan) error {
		var id, tenant string
		var body []byte
		var e entry
		err := scan(&id, &tenant, &body)
		if err == nil {
			err = in.st.Unseal(body, purpose("entry", tenant, id), &e)
		}
		entries = append(entries, e)
		return err
	}, `UPDATE paddock_unrecorded SET due = $1 WHERE due <= $2 RETURNING approval, tenant, body`, now()+strayAfter.Milliseconds(), now())
	if err != nil {
		return err
	}
	return in.record(ctx, entries)
}

func (in *Inbox) record(ctx context.Context, entries []entry) (err error) {
	if len(entries) == 0 {
		return nil
	}
	// A caller that leaves must not have them recorded twice.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), strayAfter/2)
	defer cancel()
	for _, e := range entries {
		err = errors.Join(err, in.log.Record(route.Caller{Key: api.Key{ID: e.Key, Tenant: e.Tenant}}, "approval.answer", e.Subject, e.Detail))
	}
	if err := errors.Join(err, in.log.Sync(ctx)); err != nil {
		return err
	}
	for _, e := range entries {
		_, _ = in.st.Exec(ctx, `DELETE FROM paddock_unrecorded WHERE approval = $1`, e.Detail.Approval) // Otherwise it is recorded again.
	}
	return nil
}
