package egresstest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func ownStore(t *testing.T) *snapshot.Store {
	store, err := snapshot.Open(snapshot.Config{Dir: t.TempDir()})
	check(t, err)
	return store
}

// stored returns, decompressed, all that is kept of a named sandbox.
func stored(t *testing.T, keeper sandbox.Keeper, store *snapshot.Store, name string) (snapshots, record []byte) {
	t.Helper()
	infos, err := store.List(t.Context(), "")
	check(t, err)
	var all bytes.Buffer
	for _, info := range infos {
		snap, err := (*snapstore.Store)(store).Find(t.Context(), info.ID)
		check(t, err)
		all.Write(snap.Meta)
		check(t, json.NewEncoder(&all).Encode(snap))
		check(t, store.Export(t.Context(), info.ID, &all, snapshot.ExportOptions{}))
		if snap.System != nil {
			check(t, store.Export(t.Context(), info.ID, &all, snapshot.ExportOptions{System: true}))
		}
	}
	kept, err := keeper.Kept(t.Context())
	check(t, err)
	i := slices.IndexFunc(kept, func(k sandbox.Kept) bool { return k.Name == name })
	if i < 0 {
		t.Fatalf("%s is not kept", name)
	}
	return all.Bytes(), kept[i].Record
}

func secretIsNotStored(t *testing.T, backend sandbox.Backend) {
	keeper, ok := backend.(sandbox.Keeper)
	if !ok {
		t.Skip("the back end keeps no sandboxes")
	}
	c := sandbox.Config{Name: "egress-stored", Egress: Config(t, injecting, Hosts{"api.test": testserver.HTTPS(t, authorized(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "echoed ", r.Header.Get("Authorization"))
	}))})}
	c.Snapshots.Store = ownStore(t)
	b := open(t, backend, c)
	b.need(t, "curl")
	b.want(t, "curl -sS --trace-ascii trace https://api.test/ | tee reply /etc/reply; env >environment", "echoed Bearer "+stars+"[0]")
	_, err := b.Snapshot(t.Context())
	check(t, err)
	check(t, b.WriteFile(t.Context(), "last", []byte("saved on closing")))
	check(t, b.Close())

	snapshots, record := stored(t, keeper, c.Snapshots.Store, c.Name)
	// What the sandbox did write shows that the search sees files, layers and records.
	for _, part := range []string{"echoed Bearer " + stars, "etc/reply", "saved on closing", "${secret:KEY}"} {
		if !bytes.Contains(snapshots, []byte(part)) {
			t.Errorf("the snapshots lack %q", part)
		}
	}
	if bytes.Contains(snapshots, []byte(Secret)) {
		t.Error("the secret is in a snapshot")
	}
	if bytes.Contains(record, []byte(Secret)) || !bytes.Contains(record, []byte("${secret:KEY}")) {
		t.Errorf("the record: %s", record)
	}
	check(t, sandbox.Remove(t.Context(), backend, c.Name, sandbox.RemoveOptions{Store: c.Snapshots.Store}))
}

func rotation(t *testing.T, backend sandbox.Backend) {
	c := sandbox.Config{Egress: Config(t, injecting, Hosts{"api.test": testserver.HTTPS(t, authorized(hello))})}
	c.Egress.Secrets, c.Snapshots.Store = egress.Secrets{"KEY": {Value: "an expired key"}}, ownStore(t)
	b := open(t, backend, c)
	b.need(t, "curl")
	b.want(t, "curl -sS https://api.test/", "no credential")
	before, err := b.Snapshot(t.Context())
	check(t, err)
	check(t, b.SetSecrets(egress.Secrets{"KEY": {Value: Secret}}))
	if b.SetSecrets(nil) == nil {
		t.Error("the policy's secret was taken away")
	}
	b.want(t, "curl -sS https://api.test/", "hello[0]")
	next, err := b.Rollback(t.Context(), before.ID, sandbox.RollbackOptions{})
	check(t, err)
	b.Sandbox = next
	b.want(t, "curl -sS https://api.test/", "hello[0]")
}
