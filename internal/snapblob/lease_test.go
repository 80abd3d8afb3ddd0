package snapblob

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"gocloud.dev/blob/memblob"
)

func TestBucketLeasesLastAsLongAsTheirOwners(t *testing.T) {
	blobs := memblob.OpenBucket(nil)
	synctest.Test(t, func(t *testing.T) {
		b := Bucket{Blobs: blobs}
		if err := b.Put(t.Context(), "leases/flat.pdf"); err != nil {
			t.Fatal(err)
		}
		var leases [3]Lease
		for i := range leases {
			var err error
			if leases[i], err = b.Lease(t.Context(), "save"); err != nil {
				t.Fatal(err)
			}
		}
		working, stalled, released := leases[0], leases[1], leases[2]
		defer working.Release()
		released.Release()
		stalled.(*bucketLease).stop()
		check := func(after time.Duration, ownerKnows, othersKnow bool) {
			t.Helper()
			time.Sleep(after)
			live, err := b.Leases(t.Context())
			if err != nil || working.Check() != nil || !slices.Contains(live, working.Name()) || slices.Contains(live, released.Name()) ||
				(stalled.Check() != nil) != ownerKnows || slices.Contains(live, stalled.Name()) == othersKnow {
				t.Fatalf("live: %v, %v; the stalled lease says %v", live, err, stalled.Check())
			}
		}
		check(50*time.Second, false, false)
		check(50*time.Second, true, false)
		check(50*time.Second, true, true)
		if kept, _ := blobs.Exists(t.Context(), "leases/flat.pdf"); !kept {
			t.Error("somebody else's object was deleted")
		}
	})
}
