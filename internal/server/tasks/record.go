package tasks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// The status is never running: that is to have a holder, which is a replica's id.
// The network is that of its last sandbox, once one has been deleted.
var schema = []string{
	`CREATE TABLE paddock_tasks (
		place $SERIAL,
		id TEXT NOT NULL UNIQUE,
		tenant TEXT NOT NULL,
		name TEXT,
		idempotency_key TEXT,
		digest TEXT NOT NULL,
		created BIGINT NOT NULL,
		holder TEXT,
		status TEXT NOT NULL,
		sandbox TEXT NOT NULL,
		setup $BYTES NOT NULL,
		body $BYTES NOT NULL,
		network $BYTES,
		UNIQUE (tenant, name),
		UNIQUE (tenant, idempotency_key))`,
	`CREATE INDEX paddock_tasks_tenant ON paddock_tasks (tenant, place)`,
}

// record is a task's row. Its exported fields are the sealed body.
type record struct {
	tenant string
	held   bool
	// setup can be large, so only a run reads it. It loses its prompt and its manifest
	// once the journal has them.
	setup *api.NewTask

	// SandboxKey is the idempotency key of its sandbox, so no crash can leave it with two.
	SandboxKey string   `json:"sandboxKey"`
	Task       api.Task `json:"task"`
	// Expires is when the approvals of its interruptions do.
	Expires time.Time `json:"expires,omitzero"`
}

func purpose(column, tenant, id string) string {
	return fmt.Sprintf("task 1 %s %s %s", column, tenant, id)
}

func (s *Service) seal(rec *record) (setup, body []byte, err error) {
	if setup, err = s.st.Seal(rec.setup, purpose("setup", rec.tenant, rec.Task.ID)); err == nil {
		body, err = s.st.Seal(rec, purpose("body", rec.tenant, rec.Task.ID))
	}
	return setup, body, err
}

// unseal reads a column into v, unless it is empty.
func (s *Service) unseal(ctx context.Context, rec *record, column string, v any) error {
	var sealed []byte
	if err := s.st.Get(ctx, []any{&sealed}, `SELECT `+column+` FROM paddock_tasks WHERE id = $1`, rec.Task.ID); err != nil || len(sealed) == 0 {
		return err
	}
	return s.st.Unseal(sealed, purpose(column, rec.tenant, rec.Task.ID), v)
}

func notFound(ref string) error { return api.NotFound.Errorf("there is no task %.80q", ref) }

func isName(text string) bool { return native.CheckName(text) == nil && !inbox.IsID(text) }

// find returns the id of a tenant's task, given that or its name.
func (s *Service) find(ctx context.Context, tenant, ref string) (id string, err error) {
	if native.CheckName(ref) != nil {
		return "", notFound(ref)
	}
	err = s.st.Get(ctx, []any{&id}, `SELECT id FROM paddock_tasks WHERE tenant = $1 AND (id = $2 OR name = $2)`, tenant, ref)
	if errors.Is(err, state.ErrNoRows) {
		err = notFound(ref)
	}
	return id, err
}

func (s *Service) load(ctx context.Context, tenant, id string) (*record, error) {
	rec := &record{tenant: tenant, Task: api.Task{ID: id}}
	var body []byte
	err := s.st.Get(ctx, []any{&rec.held, &body}, `SELECT `+isHeld+`, body FROM paddock_tasks WHERE tenant = $1 AND id = $2`, tenant, id)
	if errors.Is(err, state.ErrNoRows) {
		return nil, notFound(id)
	} else if err != nil {
		return nil, err
	}
	if err := s.st.Unseal(body, purpose("body", tenant, id), rec); err != nil {
		return nil, fmt.Errorf("the record of task %s: %w", id, err)
	}
	return rec, nil
}

// save needs the task's turn, and its setup.
func (s *Service) save(ctx context.Context, c state.Conn, rec *record) error {
	setup, body, err := s.seal(rec)
	if err != nil {
		return err
	}
	n, err := c.Exec(ctx, `UPDATE paddock_tasks SET status = $1, sandbox = $2, setup = $3, body = $4 WHERE id = $5 AND holder = $6`,
		rec.Task.Status, rec.Task.Sandbox, setup, body, rec.Task.ID, s.c.Replica.ID)
	if err == nil && n == 0 {
		return api.Unavailable.Errorf("another replica has taken the task")
	}
	return err
}

// insert returns the id of a new task, or of the one that the same request has made.
func (s *Service) insert(ctx context.Context, by route.Caller, n *api.NewTask, key fleet.Idempotency) (id string, fresh bool, _ error) {
	rec := &record{tenant: by.Tenant, setup: n, SandboxKey: "task " + state.NewID(16), Task: api.Task{
		ID: state.NewID(16), Name: n.Name, Status: api.TaskUnfinished, Created: time.Now().UTC().Truncate(time.Millisecond), Prompt: n.Prompt,
	}}
	setup, body, err := s.seal(rec)
	if err != nil {
		return "", false, err
	}
	ctx, cancel := lasting(ctx)
	defer cancel()
	err = s.st.Exclusive(ctx, func(tx state.Conn) error {
		var name, digest string
		err := tx.Get(ctx, []any{&id, &name, &digest}, `SELECT id, coalesce(name, ''), digest FROM paddock_tasks
			WHERE tenant = $1 AND (name = $2 OR idempotency_key = $3) ORDER BY CASE WHEN digest = $4 THEN 1 ELSE 0 END LIMIT 1`, by.Tenant, n.Name, key.Key, key.Digest)
		switch {
		case err == nil && digest == key.Digest:
			return nil
		case err == nil && name != "" && name == n.Name:
			return api.Conflict.Errorf("there is a task named %s, which a different request made", name)
		case err == nil:
			return api.Conflict.Errorf("that idempotency key was used for a different request")
		case !errors.Is(err, state.ErrNoRows):
			return err
		}
		var all int
		if err := tx.Get(ctx, []any{&all}, `SELECT count(*) FROM paddock_tasks WHERE tenant = $1`, by.Tenant); err != nil {
			return err
		} else if all >= by.Quotas.Tasks {
			return api.Quota.Errorf("the tenant has %d tasks, which is its quota: delete one", by.Quotas.Tasks)
		}
		id = rec.Task.ID
		_, err = tx.Exec(ctx, `INSERT INTO paddock_tasks (id, tenant, name, idempotency_key, digest, created, status, sandbox, setup, body)
			VALUES ($1, $2, nullif($3, ''), nullif($4, ''), $5, $6, $7, '', $8, $9)`,
			id, by.Tenant, n.Name, key.Key, key.Digest, rec.Task.Created.UnixMilli(), rec.Task.Status, setup, body)
		return err
	})
	return id, id == rec.Task.ID, err
}

// page lists up to limit of a tenant's tasks, newest first, from before a place.
func (s *Service) page(ctx context.Context, tenant string, before, limit int) (*api.List[api.Task], error) {
	page := &api.List[api.Task]{Items: []api.Task{}}
	return page, s.st.Each(ctx, func(scan state.Scan) error {
		if len(page.Items) == limit {
			page.Next = fmt.Sprint(before)
			return nil
		}
		var t api.Task
		var created int64
		var held bool
		err := scan(&before, &t.ID, &t.Name, &t.Status, &t.Sandbox, &created, &held)
		if t.Created = time.UnixMilli(created).UTC(); held {
			t.Status = api.TaskRunning
		}
		page.Items = append(page.Items, t)
		return err
	}, `SELECT place, id, coalesce(name, ''), status, sandbox, created, `+isHeld+` FROM paddock_tasks
		WHERE tenant = $1 AND place < $2 ORDER BY place DESC LIMIT $3`, tenant, before, limit+1)
}
