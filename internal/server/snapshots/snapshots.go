// Package snapshots serves a tenant's snapshots, and what changed between them.
package snapshots

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// collectTime bounds the freeing of space in a request. The fleet frees what is left.
const collectTime = 5 * time.Second

type service struct {
	api   *route.API
	fleet *fleet.Fleet
	log   *audit.Log
	quota quota
}

// Routes adds the routes.
func Routes(a *route.API, f *fleet.Fleet, log *audit.Log) {
	s := &service{api: a, fleet: f, log: log}
	handle(s, route.Op{ID: "createSnapshot", Pattern: "POST /v1/sandboxes/{sandbox}/snapshots", Status: http.StatusCreated,
		Query:   []route.Param{{Name: "automatic", Type: "boolean", Doc: "Do not pin it: it takes no quota, and goes when the sandbox has 20 later ones or is deleted."}},
		Summary: "Save a sandbox's workspace and installed packages"}, s.create)
	handle(s, route.Op{ID: "listSnapshots", Pattern: "GET /v1/snapshots", Summary: "List snapshots, oldest first",
		Query: []route.Param{{Name: "sandbox", Type: "string", Doc: "Only those of this sandbox, by its id or name."}}}, s.list)
	handle(s, route.Op{ID: "getSnapshot", Pattern: "GET /v1/snapshots/{snapshot}", Summary: "Describe a snapshot"},
		func(r *route.Request, store *snapshot.Store) (*api.Snapshot, error) {
			info, err := find(r.Context(), store, r.PathValue("snapshot"))
			return describe(info), err
		})
	handle(s, route.Op{ID: "deleteSnapshot", Pattern: "DELETE /v1/snapshots/{snapshot}", Summary: "Delete a snapshot, unless it is the latest of a sandbox that exists"}, s.delete)
	s.archives()
	s.changes()
}

// handle adds a route that works on the caller's store, and explains its errors.
func handle[Out any](s *service, op route.Op, work func(*route.Request, *snapshot.Store) (*Out, error)) {
	op.Need, op.Tag = route.Work, "Snapshots"
	route.Handle(s.api, op, func(r *route.Request, _ *route.None) (*Out, error) {
		store, err := s.fleet.Store(r.Caller.Tenant)
		if err != nil {
			return nil, err
		}
		out, err := work(r, store)
		return out, s.fleet.Explain(err)
	})
}

// shown is false for what the server keeps for itself, such as the results of setups.
func shown(info snapshot.Info) bool { return info.Name == "" || fleet.SandboxOf(info.Name) != "" }

// find takes a whole id only, where the store would also take a name or a prefix.
func find(ctx context.Context, store *snapshot.Store, id string) (info snapshot.Info, err error) {
	if api.IsSnapshotID(id) {
		if info, err = store.Get(ctx, id); err != nil && !errors.Is(err, snapshot.ErrNotFound) {
			return info, err
		} else if err == nil && shown(info) {
			return info, nil
		}
	}
	return snapshot.Info{}, api.NotFound.Errorf("there is no snapshot %.80q", id)
}

// readable lists the snapshots of a name, or all. A damaged one does not hide the others.
func readable(ctx context.Context, store *snapshot.Store, name string) ([]snapshot.Info, error) {
	all, err := store.List(ctx, name)
	if errors.Is(err, snapshot.ErrDamaged) {
		err = nil
	}
	return all, err
}

func describe(info snapshot.Info) *api.Snapshot {
	return &api.Snapshot{
		ID: info.ID, Sandbox: fleet.SandboxOf(info.Name), Parent: info.Parent, Time: info.Time.UTC(), Pinned: info.Pinned,
		Entries: info.Entries, Bytes: info.Bytes, Stored: info.Stored,
	}
}

func (s *service) create(r *route.Request, store *snapshot.Store) (*api.Snapshot, error) {
	sb, err := s.fleet.Use(r.Context(), r.Caller.Tenant, r.PathValue("sandbox"))
	if err != nil {
		return nil, err
	}
	take := sb.Checkpoint
	if !r.Bool("automatic") {
		done, err := s.quota.reserve(r.Context(), r.Caller, store)
		if err != nil {
			return nil, err
		}
		defer done()
		take = sb.Snapshot
	}
	info, err := take(r.Context())
	if err != nil {
		return nil, err
	}
	return describe(info), s.record(r, "snapshot.create", info)
}

// record's failure is the server's own.
func (s *service) record(r *route.Request, action string, info snapshot.Info) error {
	if err := s.log.Record(r.Caller, action, info.ID, describe(info)); err != nil {
		return errors.Join(route.Classify(err), err)
	}
	return nil
}

func (s *service) list(r *route.Request, store *snapshot.Store) (*api.List[api.Snapshot], error) {
	var name string
	if ref := r.Param("sandbox"); ref != "" {
		sb, err := s.fleet.Get(r.Context(), r.Caller.Tenant, ref)
		if err != nil {
			return nil, err
		}
		name = sb.StoreName()
	}
	all, err := readable(r.Context(), store, name)
	list := &api.List[api.Snapshot]{Items: []api.Snapshot{}}
	for _, info := range all {
		if shown(info) {
			list.Items = append(list.Items, *describe(info))
		}
	}
	return list, err
}

func (s *service) delete(r *route.Request, store *snapshot.Store) (*route.None, error) {
	info, err := find(r.Context(), store, r.PathValue("snapshot"))
	if err == nil {
		err = store.Delete(r.Context(), info.ID)
	}
	if errors.Is(err, snapshot.ErrInUse) {
		return nil, api.Conflict.Errorf("snapshot %s is the latest of sandbox %s: it can go once that has a later one, or is deleted", info.ID, fleet.SandboxOf(info.Name))
	} else if err != nil {
		return nil, err
	}
	defer collect(r, store)
	return nil, s.record(r, "snapshot.delete", info)
}

func collect(r *route.Request, store *snapshot.Store) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), collectTime)
	defer cancel()
	_, _ = store.Collect(ctx) // The fleet tries again, and logs a failure.
}
