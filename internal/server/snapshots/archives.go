package snapshots

import (
	"cmp"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// An import's limits. The bytes hold both for the tarball and for the files in it.
const (
	maxImportBytes   = 4 << 30
	maxImportEntries = 500_000
	maxImportNames   = 64 << 20
)

func (s *Service) archives() {
	handle(s, route.Op{ID: "exportSnapshot", Pattern: "GET /v1/snapshots/{snapshot}/archive", Produces: route.TarType, Summary: "Read a snapshot's workspace as a tarball",
		Query: []route.Param{{Name: "system", Type: "boolean", Doc: "The installed packages instead, as a layer of an OCI image."}}},
		func(r *route.Request, store *snapshot.Store) (*route.None, error) {
			info, err := find(r.Context(), store, r.PathValue("snapshot"))
			if err != nil {
				return nil, err
			}
			return nil, store.Export(r.Context(), info.ID, r.Attachment(route.TarType), snapshot.ExportOptions{System: r.Bool("system")})
		})
	handle(s, route.Op{ID: "importSnapshot", Pattern: "POST /v1/snapshots", Status: http.StatusCreated, Consumes: route.TarType, MaxBody: maxImportBytes,
		Query:   []route.Param{{Name: "keepOwners", Type: "boolean", Doc: "Keep the files' owners, instead of giving all to the sandbox's root."}},
		Summary: "Store a tarball (plain, gzip, zstd or bzip2) of up to 500,000 entries and 4 GiB of files as a snapshot"}, s.receive)
}

func (s *Service) receive(r *route.Request, store *snapshot.Store) (*api.Snapshot, error) {
	done, err := s.quota.reserve(r.Context(), r.Caller, store)
	if err != nil {
		return nil, err
	}
	defer done()
	body := route.Lend(r.Body)
	info, err := importTarball(r, store, body)
	if fault := body.End(); err != nil {
		collect(r.Context(), store) // What it had stored counts against no quota.
		return nil, cmp.Or(fault, err)
	}
	return describe(info), s.record(r.Caller, "snapshot.import", info)
}

// importTarball is [snapshot.Store.Import] within tighter limits than the store's.
func importTarball(r *route.Request, store *snapshot.Store, body io.Reader) (snapshot.Info, error) {
	ctx := r.Context()
	src, err := tarfs.NewReader(ctx, body, tarfs.Options{Limits: fstree.Limits{Entries: maxImportEntries, Bytes: maxImportBytes, NameBytes: maxImportNames}})
	if err != nil {
		return snapshot.Info{}, err
	}
	defer src.Close()
	saved, err := (*snapstore.Store)(store).Import(ctx, src, snapstore.Filter{KeepOwners: r.Bool("keepOwners")}, snapstore.Label{Pinned: true})
	if err != nil {
		return snapshot.Info{}, err
	}
	return store.Get(ctx, saved.ID)
}
