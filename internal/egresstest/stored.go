package egresstest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/native"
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
func stored(t *testing.T, backend target, store *snapshot.Store, name string) (snapshots, record []byte) {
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
	var traits native.Traits
	if own, ok := backend.Backend.(interface{ Native() native.Traits }); ok {
		traits = own.Native()
	}
	dir, err := traits.Folder()
	check(t, err)
	for _, pattern := range []string{"sandboxes/" + name + "/record.json", "names/*/" + name + ".json"} {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			data, err := os.ReadFile(path)
			check(t, err)
			record = append(record, data...)
		}
	}
	return all.Bytes(), record
}

func secretIsNotStored(t *testing.T, backend target) {
	c := sandbox.Config{Name: "egress-stored", Egress: Config(t, injecting, Hosts{"api.test": testserver.HTTPS(t, authorized(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "echoed ", r.Header.Get("Authorization"))
	}))})}
	c.Snapshots.Store = ownStore(t)
	b := open(t, backend, c)
	b.need(t, "curl")
	b.want(t, "curl -sS --trace-ascii trace https://api.test/ | tee reply ~/at-home; env >environment", "echoed Bearer "+stars+"[0]")
	_, err := b.Snapshot(t.Context())
	check(t, err)
	check(t, b.WriteFile(t.Context(), "last", []byte("saved on closing")))
	check(t, b.Close())

	snapshots, record := stored(t, backend, c.Snapshots.Store, c.Name)
	// What the sandbox did write shows that the search sees files, layers and records.
	parts := []string{"echoed Bearer " + stars, "saved on closing", "${secret:KEY}"}
	if !backend.NoSystemLayer {
		parts = append(parts, "/at-home")
	}
	for _, part := range parts {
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
	check(t, sandbox.Remove(t.Context(), backend.Backend, c.Name, sandbox.RemoveOptions{Store: c.Snapshots.Store}))
}

func rotation(t *testing.T, backend target) {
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
