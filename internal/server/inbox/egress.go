package inbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// silence is how long after its holder's last sign of life a request counts as gone.
const silence = 10 * time.Second

// Ask holds a sandbox's request until it is answered, as egress.Config.Ask does.
func (in *Inbox) Ask(ctx context.Context, tenant, sandbox string, a egress.Approval) error {
	expires, _ := ctx.Deadline()
	held := &api.Approval{Kind: kindEgress, Sandbox: sandbox, Function: a.Function, Arguments: a.Arguments, Payload: a.Payload, Expires: expires.UTC()}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), silence)
		defer cancel()
		_ = in.Withdraw(ctx, in.st.Conn, held.ID) // Otherwise it falls silent.
		in.Notify(held.ID)
	}()
	var verdict api.Verdict
	err := in.insert(ctx, in.st.Conn, tenant, held, time.Now().Add(silence), false)
	if err == nil {
		verdict, err = in.hold(ctx, tenant, held.ID)
	}
	switch {
	case err != nil: // The sandbox sees this, so it gets no cause.
		return cmp.Or(ctx.Err(), errors.New("nobody can be asked just now"))
	case !verdict.Approved:
		return errors.New(cmp.Or(verdict.Reason, "it was denied"))
	}
	return nil
}

// hold waits for a verdict, and meanwhile shows that the holder lives.
func (in *Inbox) hold(ctx context.Context, tenant, id string) (verdict api.Verdict, err error) {
	var sealed []byte
	beat := time.Now()
	err = in.Await(ctx, id, func() (bool, error) {
		if time.Since(beat) > silence/4 {
			beat = time.Now()
			if _, err := in.st.Exec(ctx, `UPDATE paddock_approvals SET alive = $1 WHERE id = $2`, beat.Add(silence).UnixMilli(), id); err != nil {
				return false, err
			}
		}
		err := in.st.Get(ctx, []any{&sealed}, `SELECT verdict FROM paddock_approvals WHERE id = $1`, id)
		return len(sealed) > 0, err
	})
	if err == nil {
		err = in.st.Unseal(sealed, purpose("verdict", tenant, id), &verdict)
	}
	return verdict, err
}

// awaitHolder returns nil once the holder of a request has let go of it.
func (in *Inbox) awaitHolder(ctx context.Context, id string) error {
	return in.Await(ctx, id, func() (bool, error) {
		var alive int64
		err := in.st.Get(ctx, []any{&alive}, `SELECT alive FROM paddock_approvals WHERE id = $1`, id)
		if err == nil && alive <= now() {
			return false, api.Conflict.Errorf("the server that held the request has gone silent, and has not taken the answer")
		} else if errors.Is(err, state.ErrNoRows) {
			return true, nil
		}
		return false, err
	})
}
