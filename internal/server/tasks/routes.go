package tasks

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const keyHeader = "Idempotency-Key"

// Routes adds the routes.
func (s *Service) Routes(a *route.API) {
	op := func(id, pattern, summary string, query ...route.Param) route.Op {
		return route.Op{ID: id, Pattern: pattern, Need: route.Work, Tag: "Tasks", Summary: summary, Query: query}
	}
	stream := route.Param{Name: "stream", Type: "boolean", Doc: "Answer with the steps as they come. The last is end, with the task."}
	create := op("createTask", "POST /v1/tasks", "Have a model work in a new sandbox, until it answers, waits or stops, or the client leaves", stream)
	create.Streams, create.MaxBody = api.TaskEvent{}, 32<<20
	create.Headers = []route.Param{{Name: keyHeader, Type: "string", Doc: "While the task exists, the same request with the same key goes on with it."}}
	route.Handle(a, create, s.create)
	resume := op("resumeTask", "POST /v1/tasks/{task}/resume", "Go on with a task from its last step, with the inbox's verdicts or a follow-up", stream)
	resume.Streams = api.TaskEvent{}
	route.Handle(a, resume, s.resume)
	route.Handle(a, op("listTasks", "GET /v1/tasks", "List tasks, newest first",
		route.Param{Name: "cursor", Type: "string"}, route.Param{Name: "limit", Type: "integer", Doc: "From 1 to 1,000, which is the default."}), s.list)
	route.Handle(a, op("getTask", "GET /v1/tasks/{task}", "Show a task",
		route.Param{Name: "wait", Type: "integer", Doc: "Wait up to this many seconds, at most 300, until it neither runs nor lacks a verdict."}), s.get)
	route.Handle(a, op("deleteTask", "DELETE /v1/tasks/{task}", "End a task, and delete its conversation, its approvals and its sandbox"), s.delete)
}

func (s *Service) create(r *route.Request, n *api.NewTask) (*api.Task, error) {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(n) // It has just been decoded.
	key := fleet.Idempotency{Key: r.Header.Get(keyHeader), Digest: hex.EncodeToString(digest.Sum(nil))}
	switch err := key.CheckKey(); {
	case err != nil:
		return nil, err
	case n.Name != "" && !isName(n.Name):
		return nil, api.Invalid.Errorf("%q cannot name a task: use letters, digits, '.', '_' and '-', starting with a letter or digit, and not in the form of an id", n.Name)
	case strings.TrimSpace(n.Prompt) == "":
		return nil, api.Invalid.Errorf("the prompt is blank")
	}
	id, fresh, err := s.insert(r.Context(), r.Caller, n, key)
	if err != nil {
		return nil, err
	}
	return s.serve(r, id, &api.TaskResume{}, fresh)
}

func (s *Service) resume(r *route.Request, with *api.TaskResume) (*api.Task, error) {
	id, err := s.find(r.Context(), r.Caller.Tenant, r.PathValue("task"))
	if err != nil {
		return nil, err
	} else if with.Prompt != "" && strings.TrimSpace(with.Prompt) == "" {
		return nil, api.Invalid.Errorf("the prompt is blank")
	}
	return s.serve(r, id, with, false)
}

// serve runs a task for a request. A fresh one that cannot start leaves nothing behind.
func (s *Service) serve(r *route.Request, id string, with *api.TaskResume, fresh bool) (t *api.Task, err error) {
	err = s.hold(r.Context(), r.Caller.Tenant, id, nil, func(ctx context.Context, cancel context.CancelCauseFunc, rec *record) error {
		untouched := fresh && rec.Task.Sandbox == "" // A retry may have had the turn first.
		run := &run{Service: s, request: r, rec: rec, cancel: cancel}
		err := run.goOn(ctx, with)
		ctx, done := lasting(ctx)
		defer done()
		if err != nil && untouched && !run.started {
			return errors.Join(err, s.remove(ctx, r.Caller, rec))
		} else if err == nil {
			rec.held = false
			t, err = s.view(ctx, rec)
		}
		return err
	})
	if err == nil {
		err = context.Cause(r.Context())
	}
	// The turn is free by now, so whoever sees the end can go on at once.
	if err == nil && r.Bool("stream") {
		return nil, r.Stream().Send(api.TaskEvent{Type: "end", Task: t})
	}
	return t, err
}

func (s *Service) list(r *route.Request, _ *route.None) (*api.List[api.Task], error) {
	limit, err := r.Int("limit", 1, 1000, 1000)
	if err != nil {
		return nil, err
	}
	before := math.MaxInt
	if r.Param("cursor") != "" {
		if before, err = r.Int("cursor", 0, math.MaxInt, 0); err != nil {
			return nil, api.Invalid.Errorf("that is not a cursor of this listing")
		}
	}
	return s.page(r.Context(), r.Caller.Tenant, before, limit)
}

func (s *Service) get(r *route.Request, _ *route.None) (t *api.Task, _ error) {
	seconds, err := r.Int("wait", 0, 300, 0)
	if err != nil {
		return nil, err
	}
	ctx, deadline := r.Context(), time.Now().Add(time.Duration(seconds)*time.Second)
	id, err := s.find(ctx, r.Caller.Tenant, r.PathValue("task"))
	if err != nil {
		return nil, err
	}
	err = s.c.Inbox.Await(ctx, id, func() (bool, error) {
		rec, err := s.load(ctx, r.Caller.Tenant, id)
		if err != nil {
			return false, err
		}
		t, err = s.view(ctx, rec)
		waits := t.Status == api.TaskInterrupted && time.Now().Before(rec.Expires) &&
			slices.ContainsFunc(t.Interruptions, func(in api.Interruption) bool { return in.Answer == nil })
		return !rec.held && !waits || !time.Now().Before(deadline), err
	})
	return t, err
}

func (s *Service) delete(r *route.Request, _ *route.None) (*route.None, error) {
	id, err := s.find(r.Context(), r.Caller.Tenant, r.PathValue("task"))
	if err != nil {
		return nil, err
	}
	return nil, s.hold(r.Context(), r.Caller.Tenant, id, errDeleted, func(ctx context.Context, _ context.CancelCauseFunc, rec *record) error {
		ctx, cancel := lasting(ctx)
		defer cancel()
		if err := s.remove(ctx, r.Caller, rec); err != nil {
			return err
		}
		return s.c.Audit.Record(r.Caller, "task.delete", id, map[string]string{"name": rec.Task.Name})
	})
}

// remove begins with the sandbox, which may be another replica's, and ends with the row,
// so that what a crash leaves can be deleted again.
func (s *Service) remove(ctx context.Context, by route.Caller, rec *record) error {
	store, err := s.Fleet.Store(rec.tenant)
	if err != nil {
		return err
	} else if err := s.Fleet.DeleteKeyed(ctx, by, rec.SandboxKey); err != nil {
		return err
	} else if err := agent.Remove(ctx, store, rec.Task.ID); err != nil && !errors.Is(err, agent.ErrNotFound) {
		return err
	}
	listed := rec.Task.Interruptions
	rec.Task.Interruptions = nil
	return s.st.Exclusive(ctx, func(tx state.Conn) error {
		if err := s.relist(ctx, tx, rec, listed); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `DELETE FROM paddock_tasks WHERE id = $1`, rec.Task.ID)
		return err
	})
}
