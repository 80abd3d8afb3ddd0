package snapshots

import (
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/snapshot"
)

const (
	diffType    = "text/x-diff"
	maxExcluded = 100
)

// A comparison finds what has changed since the snapshot with an id, which may be empty.
type comparison func(r *route.Request, store *snapshot.Store, since string) ([]snapshot.Change, error)

func (s *Service) changes() {
	s.compare("", "/v1/sandboxes/{sandbox}", "a sandbox's workspace", "what the sandbox was created with",
		func(r *route.Request, _ *snapshot.Store, since string) ([]snapshot.Change, error) {
			sb, err := s.fleet.Use(r.Context(), r.Caller.Tenant, r.PathValue("sandbox"))
			if err != nil {
				return nil, err
			}
			return sb.Changes(r.Context(), since)
		})
	s.compare("Snapshot", "/v1/snapshots/{snapshot}", "a snapshot", "an empty workspace",
		func(r *route.Request, store *snapshot.Store, since string) ([]snapshot.Change, error) {
			info, err := find(r.Context(), store, r.PathValue("snapshot"))
			if err != nil {
				return nil, err
			}
			return store.Changes(r.Context(), since, info.ID)
		})
}

// compare adds the routes for the changes and the diff of what is at a path.
func (s *Service) compare(noun, at, what, origin string, changesOf comparison) {
	query := []route.Param{
		{Name: "since", Type: "string", Doc: "The id of a snapshot to compare with. The default is " + origin + "."},
		{Name: "exclude", Type: "string", Doc: "Up to 100 paths, one on each line, to leave out with all below them."},
	}
	changes := func(r *route.Request, store *snapshot.Store) ([]snapshot.Change, error) {
		since, excluded := r.Param("since"), strings.FieldsFunc(r.Param("exclude"), func(c rune) bool { return c == '\n' })
		if len(excluded) > maxExcluded {
			return nil, api.Invalid.Errorf("at most %d paths can be excluded", maxExcluded)
		}
		for i := range excluded {
			excluded[i] = path.Clean(excluded[i])
		}
		if since != "" {
			if _, err := find(r.Context(), store, since); err != nil {
				return nil, err
			}
		}
		all, err := changesOf(r, store, since)
		return slices.DeleteFunc(all, func(c snapshot.Change) bool {
			return slices.ContainsFunc(excluded, func(dir string) bool { return fstree.Within(c.Path, dir) })
		}), err
	}
	handle(s, route.Op{ID: "list" + noun + "Changes", Pattern: "GET " + at + "/changes", Query: query, Summary: "List what was added, changed and deleted in " + what},
		func(r *route.Request, store *snapshot.Store) (*api.List[api.Change], error) {
			all, err := changes(r, store)
			return &api.List[api.Change]{Items: api.ChangesOf(all)}, err
		})
	handle(s, route.Op{ID: "get" + noun + "Diff", Pattern: "GET " + at + "/diff", Query: query, Produces: diffType,
		Summary: "Read the changes in " + what + " as a patch for git apply. A file may have 64 MiB, and all 1 GiB"},
		func(r *route.Request, store *snapshot.Store) (*route.None, error) {
			all, err := changes(r, store)
			if err != nil {
				return nil, err
			}
			return nil, snapshot.WriteDiff(r.Context(), r.Attachment(diffType), all)
		})
}
