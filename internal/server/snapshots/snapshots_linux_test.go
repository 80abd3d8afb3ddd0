package snapshots_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// tarball has one file, which claims a size and holds that much noise, up to 4 MiB.
func tarball(size int64) []byte {
	var out bytes.Buffer
	w, data := tar.NewWriter(&out), make([]byte, min(size, 4<<20))
	rand.Read(data)
	_ = w.WriteHeader(&tar.Header{Name: "noise", Size: size, Mode: 0o644})
	_, _ = w.Write(data)
	_ = w.Close() // It fails for a file that is cut short, as some here are meant to be.
	return out.Bytes()
}

func list(t *testing.T, c servertest.Client, query string) []api.Snapshot {
	t.Helper()
	return servertest.Call[api.List[api.Snapshot]](t, c, "GET /v1/snapshots"+query, nil).Items
}

func TestSnapshotsAndChanges(t *testing.T) {
	server := servertest.Shared(t)
	c, stranger := server.Tenant(t), server.Tenant(t)
	sb := c.Sandbox(t, api.NewSandbox{Name: "w"})
	c.Sh(t, sb, "echo 1 > a; echo 1 > gone")
	one := servertest.Call[api.Snapshot](t, c, "POST "+sb+"/snapshots", nil)
	at := "/v1/snapshots/" + one.ID
	if got := servertest.Call[api.Snapshot](t, c, "GET "+at, nil); got != one || !one.Pinned || !strings.HasSuffix(sb, "/"+one.Sandbox) {
		t.Errorf("got %+v and %+v", one, got)
	}
	c.Refused(t, api.Conflict, "is the latest", "DELETE "+at, nil)
	c.Sh(t, sb, "echo 2 > a; rm gone; mkdir d; echo 3 > d/new")
	two := servertest.Call[api.Snapshot](t, c, "POST "+sb+"/snapshots?automatic=true", nil)
	for _, of := range []string{sb, "/v1/snapshots/" + two.ID} {
		var got []string
		for _, change := range servertest.Call[api.List[api.Change]](t, c, "GET "+of+"/changes?since="+one.ID, nil).Items {
			got = append(got, change.Kind+" "+change.Type+" "+change.Path)
		}
		if fmt.Sprint(got) != "[changed file a added directory d added file d/new deleted file gone]" {
			t.Errorf("%s: got %q", of, got)
		}
		diff := c.Do(t, "GET "+of+"/diff?exclude=d/%0Agone&since="+one.ID, nil)
		if text := string(diff.Body); !strings.HasSuffix(text, "-1\n+2\n") || strings.Count(text, "diff --git") != 1 || diff.Header.Get("Content-Disposition") != "attachment" {
			t.Errorf("%s: got %s", of, text)
		}
	}
	imported := servertest.Call[api.Snapshot](t, c, "POST /v1/snapshots", c.Do(t, "GET "+at+"/archive", nil).Body)
	if got := c.Sh(t, c.Sandbox(t, api.NewSandbox{From: imported.ID}), "cat a gone"); got != "1\n1\n" {
		t.Errorf("got %q", got)
	}
	if own := list(t, c, "?sandbox=w"); own[len(own)-1] != two || two.Pinned || len(list(t, stranger, "")) != 0 {
		t.Errorf("got %+v", own)
	}

	theirs, name := stranger.Sandbox(t, api.NewSandbox{}), servertest.Call[api.Identity](t, c, "GET /v1/me", nil).Key.Tenant+"."+one.Sandbox
	for _, route := range []string{"GET /v1/snapshots/%s", "DELETE /v1/snapshots/%s", "GET /v1/snapshots/%s/archive", "GET /v1/snapshots/%s/changes", "GET /v1/snapshots/%s/diff"} {
		stranger.Refused(t, api.NotFound, "no snapshot", fmt.Sprintf(route, one.ID), nil)
		c.Refused(t, api.NotFound, "no snapshot", fmt.Sprintf(route, one.ID[:20]), nil)
		c.Refused(t, api.NotFound, "no snapshot", fmt.Sprintf(route, name), nil)
	}
	stranger.Refused(t, api.NotFound, "no snapshot", "GET "+theirs+"/diff?since="+one.ID, nil)
	stranger.Refused(t, api.NotFound, "no sandbox", "GET /v1/snapshots?sandbox="+one.Sandbox, nil)

	servertest.Call[any](t, c, "DELETE "+at, nil)
	c.Refused(t, api.NotFound, "no snapshot", "GET "+at, nil)
	for id, want := range map[string]string{one.ID: "[snapshot.delete snapshot.create]", imported.ID: "[snapshot.import]"} {
		var got []string
		for _, r := range servertest.Call[api.List[api.AuditRecord]](t, c, "GET /v1/audit?subject="+id, nil).Items {
			got = append(got, r.Action)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("the audit log has %v, want %s", got, want)
		}
	}
}

// storeOf finds the folder of a tenant's store.
func storeOf(t *testing.T, c servertest.Client) (dir string) {
	tenant := servertest.Call[api.Identity](t, c, "GET /v1/me", nil).Key.Tenant
	_ = filepath.WalkDir(servertest.Shared(t).Home, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == "packs" && strings.Contains(path, "/"+tenant+"/") {
			dir = filepath.Dir(path)
			return fs.SkipAll
		}
		return nil
	})
	if dir == "" {
		t.Fatal("the tenant has no store")
	}
	return dir
}

func TestCachedSetupsAreNotShown(t *testing.T) {
	c := servertest.Shared(t).Tenant(t)
	c.Sandbox(t, api.NewSandbox{Manifest: api.JSON(`{"setup": ["touch made"]}`)})
	store, _ := snapshot.Open(snapshot.Config{Dir: storeOf(t, c)})
	all, _ := store.List(t.Context(), "")
	hidden := 0
	for _, info := range all {
		if strings.HasPrefix(info.Name, "setup:") {
			hidden++
			c.Refused(t, api.NotFound, "no snapshot", "DELETE /v1/snapshots/"+info.ID, nil)
		}
	}
	if shown := list(t, c, ""); hidden != 1 || len(shown) != len(all)-1 {
		t.Errorf("the store has %+v, and shows %+v", all, shown)
	}
}

func TestImportsAreBoundedAndTheirSpaceIsFreed(t *testing.T) {
	server := servertest.Shared(t)
	c := server.Tenant(t)
	server.SetQuotas(t, c, api.Quotas{Snapshots: 2})
	var made atomic.Int32
	var imports sync.WaitGroup
	for range 5 {
		imports.Go(func() {
			if c.Do(t, "POST /v1/snapshots", tarball(100_000)).Status == 201 {
				made.Add(1)
			}
		})
	}
	if imports.Wait(); made.Load() == 1 { // One that is finishing may count twice.
		servertest.Call[any](t, c, "POST /v1/snapshots", tarball(100_000))
	}
	c.Refused(t, api.Quota, "2 pinned", "POST /v1/snapshots", tarball(1))
	c.Refused(t, api.Quota, "2 pinned", "POST "+c.Sandbox(t, api.NewSandbox{})+"/snapshots", nil)
	pinned := 0
	for _, s := range list(t, c, "") {
		if s.Pinned {
			pinned++
			servertest.Call[any](t, c, "DELETE /v1/snapshots/"+s.ID, nil)
		}
	}
	c.Refused(t, api.Limit, "4294967296", "POST /v1/snapshots", tarball(5 << 30)[:4096])
	c.Refused(t, api.Invalid, "", "POST /v1/snapshots", tarball(5<<20))
	c.Refused(t, api.Invalid, "zip", "POST /v1/snapshots", "PK\x03\x04")
	var size int64
	_ = filepath.WalkDir(storeOf(t, c), func(_ string, d fs.DirEntry, _ error) error {
		if info, err := d.Info(); err == nil && !d.IsDir() {
			size += info.Size()
		}
		return nil
	})
	if pinned != 2 || size > 50_000 {
		t.Errorf("%d were pinned, and %d bytes are left", pinned, size)
	}
}
