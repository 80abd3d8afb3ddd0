package e2b

import (
	"net/http"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

var errSnapshotName = api.Invalid.Errorf("Paddock does not serve names of snapshots: use the id")

func snapshotOf(s api.Snapshot) e2bwire.Snapshot {
	return e2bwire.Snapshot{SnapshotID: s.ID, Names: []string{}}
}

func (s *service) takeSnapshot(r *request, in e2bwire.NewSnapshot) error {
	if in.Name != "" {
		return errSnapshotName
	} else if in.Memory != nil && *in.Memory {
		return api.Invalid.Errorf("Paddock does not serve snapshots of memory, only of files")
	}
	taken, err := s.snapshots.Take(r.Context(), r.by, r.sandbox(), true)
	if err != nil {
		return s.fleet.Explain(err)
	}
	return route.WriteJSON(r.w, http.StatusCreated, snapshotOf(*taken))
}

// listSnapshots leaves out the automatic ones. It finds those of a sandbox that has ended too.
func (s *service) listSnapshots(r *request) error {
	query := r.URL.Query()
	if query.Get("name") != "" {
		return errSnapshotName
	}
	all, err := s.snapshots.List(r.Context(), r.by.Tenant, "")
	if err != nil {
		return s.fleet.Explain(err)
	}
	of := query.Get("sandboxID")
	found := slices.DeleteFunc(all.Items, func(s api.Snapshot) bool { return !s.Pinned || of != "" && s.Sandbox != of })
	if found, err = page(r, found, func(s api.Snapshot) string { return place(s.Time, s.ID) }); err != nil {
		return err
	}
	shown := make([]e2bwire.Snapshot, len(found))
	for i, snapshot := range found {
		shown[i] = snapshotOf(snapshot)
	}
	return route.WriteJSON(r.w, http.StatusOK, shown)
}

func (s *service) deleteSnapshot(r *request) error {
	return r.done(s.fleet.Explain(s.snapshots.Delete(r.Context(), r.by, r.PathValue("snapshot"))))
}
