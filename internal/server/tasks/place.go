package tasks

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/taskhost"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// host is the back end that package agent sees. Its sandbox is the fleet's.
type host struct{ *run }

func (h host) TaskPlace() taskhost.Place { return h }

func (host) Start(context.Context, sandbox.Spec) (sandbox.Instance, error) {
	return nil, errors.New("only the fleet starts the server's sandboxes")
}

// Acquire is first called once there is work to do. Until the sandbox is awake here,
// nothing is written or sent, so that the request can still go to another replica.
func (h host) Acquire(ctx context.Context, c sandbox.Config, snapshot string) (*sandbox.Sandbox, error) {
	if h.loan == nil {
		spec := h.spec
		spec.Manifest, spec.Task, spec.Idempotency = c.Manifest, h.rec.Task.ID, fleet.Idempotency{Key: h.rec.SandboxKey}
		if snapshot != "" {
			spec.From, spec.Manifest = snapshot, nil
		}
		if err := h.unseal(ctx, h.rec, "network", (*keptNetwork)(&spec.Network)); err != nil {
			return nil, err
		}
		made, err := h.Fleet.Create(ctx, h.request.Caller, spec)
		if err != nil {
			return nil, err
		} else if h.loan, err = h.Fleet.Lend(ctx, h.request.Caller, made.ID, h.cancel); err != nil {
			return nil, err
		} else if err := h.start(ctx, made.ID); err != nil {
			return nil, err
		}
	}
	return h.loan.Sandbox(ctx)
}

func (h host) Restore(ctx context.Context, _ *sandbox.Sandbox, snapshot string) (*sandbox.Sandbox, error) {
	return h.loan.Restore(ctx, snapshot)
}

// Release leaves the loan to the run, which outlasts a sandbox that is lost.
func (host) Release(*sandbox.Sandbox) error { return nil }

// KeepNetwork is told of a sandbox that goes, so that the next never has an older policy.
func (s *Service) KeepNetwork(tenant, id string, last fleet.Network) error {
	ctx, cancel := lasting(context.Background())
	defer cancel()
	sealed, err := s.st.Seal(keptNetwork(last), purpose("network", tenant, id))
	if err == nil {
		_, err = s.st.Exec(ctx, `UPDATE paddock_tasks SET network = $1 WHERE id = $2`, sealed, id)
	}
	return err
}

type keptNetwork struct {
	Policy  egress.Policy     `json:"policy"`
	Secrets map[string]string `json:"secrets,omitempty"`
	Source  json.RawMessage   `json:"source,omitempty"`
}

// start leaves the row as a crash should find it.
func (r *run) start(ctx context.Context, sandboxID string) error {
	t := &r.rec.Task
	if r.prompt != "" && t.Status == api.TaskCompleted {
		*t = api.Task{ID: t.ID, Name: t.Name, Created: t.Created, Prompt: r.prompt}
		r.rec.setup.Prompt = r.prompt // until the journal has it
	}
	t.Status, t.Sandbox, t.Error = api.TaskUnfinished, sandboxID, nil
	err := r.c.Audit.Record(r.request.Caller, "task.start", t.ID, map[string]any{"name": t.Name, "sandbox": sandboxID, "model": r.rec.setup.Model, "tools": r.rec.setup.Tools})
	if err == nil {
		err = r.c.Audit.Sync(ctx)
	}
	if err == nil {
		err = r.save(ctx, r.st.Conn, r.rec)
	}
	if r.started = err == nil; r.started {
		r.send(api.TaskEvent{Type: "start", Task: &api.Task{ID: t.ID, Name: t.Name, Status: api.TaskRunning, Sandbox: sandboxID, Created: t.Created}})
	}
	return err
}
