package runs

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	tag     = "Scripts"
	maxWait = 300
)

// Routes adds the routes for scripts, and the MCP endpoint.
func (s *Service) Routes(a *route.API) {
	route.Handle(a, route.Op{ID: "createRun", Pattern: "POST /v1/runs", Need: route.Work, Tag: tag, Summary: "Run a script until it ends or pauses"}, s.create)
	route.Handle(a, route.Op{
		ID: "getRun", Pattern: "GET /v1/runs/{run}", Need: route.Work, Tag: tag, Summary: "Show a run that has paused at some time",
		Query: []route.Param{{Name: "wait", Type: "integer", Doc: "Wait up to this many seconds, at most 300, until the run has gone on or needs only its caller."}},
	}, s.get)
	route.Handle(a, route.Op{ID: "resumeRun", Pattern: "POST /v1/runs/{run}/resume", Need: route.Work, Tag: tag, Summary: "Go on with a paused run"}, s.post)
	route.Handle(a, route.Op{ID: "deleteRun", Pattern: "DELETE /v1/runs/{run}", Need: route.Work, Tag: tag, Summary: "Abandon a run, and withdraw its approvals"}, s.delete)
	route.Handle(a, route.Op{
		ID: "connectRuns", Pattern: "GET /v1/runs/connect", Need: route.Work, Tag: tag, Status: http.StatusSwitchingProtocols, Streams: api.Message{},
		Summary: "Run scripts with functions of your own, over a WebSocket whose frames are Messages",
	}, s.connector(a))
	route.Handle(a, route.Op{ID: "listToolsets", Pattern: "GET /v1/toolsets", Need: route.Work, Tag: tag, Summary: "List the functions that the server offers to scripts"}, s.listToolsets)
	s.mcpRoutes(a)
}

func (s *Service) create(r *route.Request, n *api.NewRun) (*api.Run, error) {
	run, _, err := s.start(r.Context(), r.Caller, n, nil)
	return run, err
}

func (s *Service) post(r *route.Request, body *api.Resume) (*api.Run, error) {
	rec, err := s.resume(r.Context(), r.Caller, r.PathValue("run"), body, nil)
	if err != nil {
		return nil, err
	}
	return &rec.Run, nil
}

func (s *Service) get(r *route.Request, _ *route.None) (*api.Run, error) {
	seconds, err := r.Int("wait", 0, maxWait, 0)
	if err != nil {
		return nil, err
	}
	ctx, tenant, id := r.Context(), r.Caller.Tenant, r.PathValue("run")
	rec, err := s.current(ctx, tenant, id)
	if err == nil && seconds > 0 && rec.waiting() {
		limited, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
		defer cancel()
		if err = s.inbox.Await(limited, id, func() (bool, error) { return s.moved(limited, rec) }); err == nil || limited.Err() != nil {
			rec, err = s.current(ctx, tenant, id)
		}
	}
	if err != nil {
		return nil, err
	}
	return &rec.Run, nil
}

// moved reports whether a run has taken another step, or waits only for its caller.
func (s *Service) moved(ctx context.Context, rec *record) (bool, error) {
	if stepped, err := s.stepped(ctx, rec); stepped || err != nil {
		return stepped, err
	}
	verdicts, err := s.inbox.Verdicts(ctx, s.st.Conn, rec.tenant, rec.Run.RunID)
	for _, in := range rec.Run.Interruptions {
		if _, answered := verdicts[in.Approval]; in.Approval != "" && (!answered || rec.automatic()) {
			return false, err
		}
	}
	return true, err
}

func (s *Service) delete(r *route.Request, _ *route.None) (*route.None, error) {
	tenant, id := r.Caller.Tenant, r.PathValue("run")
	err := s.change(r.Context(), tenant, id, func(ctx context.Context, tx state.Conn, rec *record) error {
		for _, in := range rec.Run.Interruptions {
			if err := s.inbox.Withdraw(ctx, tx, in.Approval); err != nil {
				return err
			}
		}
		if err := s.retire(ctx, tx, tenant, rec.Continuation); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `DELETE FROM paddock_runs WHERE id = $1`, id)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.cancelTurn(tenant, id, errNoRun)
	return nil, s.log.Record(r.Caller, "run.delete", id, nil)
}
