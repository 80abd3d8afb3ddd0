//go:build linux

package snapshot_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/buckets"
	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func TestOnRealObjectStores(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *blobtest.Bucket{"S3": blobtest.S3, "Azure": blobtest.Azure, "GCS": blobtest.GCS} {
		t.Run(name, func(t *testing.T) {
			server := start(t)
			server.Setenv(t)
			var machines [2]*snapshot.Store
			for i := range machines {
				bucket, err := buckets.OpenURL(t.Context(), server.URL("team/store"))
				must(t, err)
				t.Cleanup(func() { must(t, bucket.Close()) })
				machines[i] = open(t, snapshot.Config{Bucket: bucket})
			}
			roundTrips(t, machines[0], machines[1], 1)

			// Both write one name at once, and collect meanwhile.
			var work sync.WaitGroup
			for _, s := range machines {
				dir := t.TempDir()
				work.Go(func() {
					for n := range 3 {
						treetest.Write(t, dir, version(n))
						_, saveErr := s.Save(t.Context(), dir, snapshot.SaveOptions{Name: "shared"})
						if _, err := s.Collect(t.Context()); err != nil || saveErr != nil {
							t.Error(saveErr, err)
						}
					}
				})
			}
			work.Wait()
			history, err := machines[0].List(t.Context(), "shared")
			if err != nil || len(history) != 6 || checkVersion(t, machines[1], "shared") != 2 {
				t.Fatalf("the history has %d steps, %v", len(history), err)
			}
			for _, info := range history {
				must(t, machines[1].Verify(t.Context(), info.ID))
			}

			server.Put(t, "team/store/snapshots/"+history[0].ID, nil)
			if err := machines[0].Verify(t.Context(), history[0].ID); !errors.Is(err, snapshot.ErrDamaged) {
				t.Errorf("an emptied object: %v", err)
			}
			must(t, machines[0].Delete(t.Context(), history[0].ID))
			if _, err := machines[0].Get(t.Context(), history[0].ID); !errors.Is(err, snapshot.ErrNotFound) {
				t.Errorf("a deleted snapshot: %v", err)
			}
		})
	}
}
