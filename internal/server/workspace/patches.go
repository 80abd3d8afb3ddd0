package workspace

import (
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/patch"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func (rs routes) patches() {
	const tag = "Patches"
	handle(rs, route.Op{ID: "applyPatch", Pattern: "POST /patches", Tag: tag, MaxBody: 2 * patch.MaxPatchBytes,
		Summary: "Apply a patch of up to 16 MiB to the workspace: to all its files, or to none"},
		func(r *route.Request, sb live, in *api.NewPatch) (*api.Patch, error) {
			if in.Check {
				files, err := sb.CheckPatch(r.Context(), in.Patch)
				return patched(&sandbox.Patch{Files: files}, err)
			}
			return patched(sb.ApplyPatch(r.Context(), in.Patch))
		})
	handle(rs, route.Op{ID: "listPatches", Pattern: "GET /patches", Tag: tag, Summary: "List the last 100 patches, oldest first. The sandbox's code can change this log"},
		func(r *route.Request, sb live, _ *route.None) (*api.List[api.Patch], error) {
			patches, err := sb.Patches(r.Context())
			return listOf(patches, describePatch), err
		})
	handle(rs, route.Op{ID: "undoPatch", Pattern: "POST /patches/{patch}/undo", Tag: tag, Summary: "Undo a patch, by its id or as `latest`"},
		func(r *route.Request, sb live, _ *route.None) (*api.Patch, error) {
			ref := r.PathValue("patch")
			id, err := strconv.Atoi(ref)
			if ref != "latest" && (err != nil || id < 1) {
				return nil, api.Invalid.Errorf("%.40q is neither the id of a patch nor latest", ref)
			}
			return patched(sb.UndoPatch(r.Context(), id))
		})
}

func patched(p *sandbox.Patch, err error) (*api.Patch, error) {
	if err != nil {
		return nil, err
	}
	return new(describePatch(*p)), nil
}

func describePatch(p sandbox.Patch) api.Patch {
	files := listOf(p.Files, func(f sandbox.PatchedFile) api.PatchedFile {
		return api.PatchedFile{Op: string(f.Op), Path: f.Path, From: f.From, Added: f.Added, Removed: f.Removed}
	})
	return api.Patch{ID: p.ID, Time: p.Time, Files: files.Items, Undone: p.Undone}
}
