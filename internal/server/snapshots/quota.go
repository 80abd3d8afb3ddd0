package snapshots

import (
	"context"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// quota counts a tenant's pinned snapshots, and those that this server is saving.
type quota struct{ tenants sync.Map }

type saving struct {
	mu sync.Mutex // held while the store is counted, so that a save is seen in one of the two
	n  int
}

// reserve makes room for one snapshot. Call done once that is saved, or has failed.
func (q *quota) reserve(ctx context.Context, by route.Caller, store *snapshot.Store) (done func(), err error) {
	v, _ := q.tenants.LoadOrStore(by.Tenant, new(saving))
	s := v.(*saving)
	s.mu.Lock()
	defer s.mu.Unlock()
	all, err := readable(ctx, store, "")
	if err != nil {
		return nil, err
	}
	used := s.n
	for _, info := range all {
		if info.Pinned {
			used++
		}
	}
	if used >= by.Quotas.Snapshots {
		return nil, api.Quota.Errorf("the tenant has %d pinned snapshots, which is its quota: delete one", by.Quotas.Snapshots)
	}
	s.n++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.n--
	}, nil
}
