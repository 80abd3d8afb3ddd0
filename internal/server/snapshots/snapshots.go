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

// Service has what E2B's routes share with these.
type Service struct {
	api   *route.API
	fleet *fleet.Fleet
	log   *audit.Log
	quota quota
}

// Routes adds the routes.
func Routes(a *route.API, f *fleet.Fleet, log *audit.Log) *Service {
	s := &Service{api: a, fleet: f, log: log}
	handle(s, route.Op{ID: "createSnapshot", Pattern: "POST /v1/sandboxes/{sandbox}/snapshots", Status: http.StatusCreated,
		Query:   []route.Param{{Name: "automatic", Type: "boolean", Doc: "Do not pin it: it takes no quota, and goes when the sandbox has 20 later ones or is deleted."}},
		Summary: "Save a sandbox's workspace and installed packages"},
		func(r *route.Request, _ *snapshot.Store) (*api.Snapshot, error) {
			return s.Take(r.Context(), r.Caller, r.PathValue("sandbox"), !r.Bool("automatic"))
		})
	handle(s, route.Op{ID: "listSnapshots", Pattern: "GET /v1/snapshots", Summary: "List snapshots, oldest first",
		Query: []route.Param{{Name: "sandbox", Type: "string", Doc: "Only those of this sandbox, by its id or name."}}},
		func(r *route.Request, _ *snapshot.Store) (*api.List[api.Snapshot], error) {
			return s.List(r.Context(), r.Caller.Tenant, r.Param("sandbox"))
		})
	handle(s, route.Op{ID: "getSnapshot", Pattern: "GET /v1/snapshots/{snapshot}", Summary: "Describe a snapshot"},
		func(r *route.Request, store *snapshot.Store) (*api.Snapshot, error) {
			info, err := find(r.Context(), store, r.PathValue("snapshot"))
			return describe(info), err
		})
	handle(s, route.Op{ID: "deleteSnapshot", Pattern: "DELETE /v1/snapshots/{snapshot}", Summary: "Delete a snapshot, unless it is the latest of a sandbox that exists"},
		func(r *route.Request, _ *snapshot.Store) (*route.None, error) {
			return nil, s.Delete(r.Context(), r.Caller, r.PathValue("snapshot"))
		})
	s.archives()
	s.changes()
	return s
}

// handle adds a route that works on the caller's store, and explains its errors.
func handle[Out any](s *Service, op route.Op, work func(*route.Request, *snapshot.Store) (*Out, error)) {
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

// Take saves a sandbox. Here and in List and Delete, errors are for [fleet.Fleet.Explain].
func (s *Service) Take(ctx context.Context, by route.Caller, sandbox string, pinned bool) (*api.Snapshot, error) {
	store, err := s.fleet.Store(by.Tenant)
	if err != nil {
		return nil, err
	}
	sb, err := s.fleet.Use(ctx, by.Tenant, sandbox)
	if err != nil {
		return nil, err
	}
	take := sb.Checkpoint
	if pinned {
		done, err := s.quota.reserve(ctx, by, store)
		if err != nil {
			return nil, err
		}
		defer done()
		take = sb.Snapshot
	}
	info, err := take(ctx)
	if err != nil {
		return nil, err
	}
	return describe(info), s.record(by, "snapshot.create", info)
}

// record's failure is the server's own.
func (s *Service) record(by route.Caller, action string, info snapshot.Info) error {
	if err := s.log.Record(by, action, info.ID, describe(info)); err != nil {
		return errors.Join(route.Classify(err), err)
	}
	return nil
}

// List returns the snapshots of a sandbox, or with no sandbox all of the tenant's, oldest first.
func (s *Service) List(ctx context.Context, tenant, sandbox string) (*api.List[api.Snapshot], error) {
	store, err := s.fleet.Store(tenant)
	if err != nil {
		return nil, err
	}
	var name string
	if sandbox != "" {
		sb, err := s.fleet.Get(ctx, tenant, sandbox)
		if err != nil {
			return nil, err
		}
		name = sb.StoreName()
	}
	all, err := readable(ctx, store, name)
	list := &api.List[api.Snapshot]{Items: []api.Snapshot{}}
	for _, info := range all {
		if shown(info) {
			list.Items = append(list.Items, *describe(info))
		}
	}
	return list, err
}

// Delete removes a snapshot, and frees its space.
func (s *Service) Delete(ctx context.Context, by route.Caller, id string) error {
	store, err := s.fleet.Store(by.Tenant)
	if err != nil {
		return err
	}
	info, err := find(ctx, store, id)
	if err == nil {
		err = store.Delete(ctx, info.ID)
	}
	if errors.Is(err, snapshot.ErrInUse) {
		return api.Conflict.Errorf("snapshot %s is the latest of sandbox %s: it can go once that has a later one, or is deleted", info.ID, fleet.SandboxOf(info.Name))
	} else if err != nil {
		return err
	}
	defer collect(ctx, store)
	return s.record(by, "snapshot.delete", info)
}

func collect(ctx context.Context, store *snapshot.Store) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), collectTime)
	defer cancel()
	_, _ = store.Collect(ctx) // The fleet tries again, and logs a failure.
}
