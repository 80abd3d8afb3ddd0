package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// Images lists the names of the images, sorted.
func (f *Fleet) Images() []string {
	names := slices.AppendSeq([]string{DefaultImage}, maps.Keys(f.c.Images))
	slices.Sort(names)
	return slices.Compact(names)
}

func checkSnapshot(id string) error {
	if !api.IsSnapshotID(id) {
		return api.NotFound.Errorf("there is no snapshot %.80q", id)
	}
	return nil
}

// chooseImage returns the reference of an image that is on offer: the one that s names,
// or else its snapshot's, or else the default.
func (f *Fleet) chooseImage(ctx context.Context, tenant string, s *Spec) (string, error) {
	names := f.Images()
	if s.Image != "" && !slices.Contains(names, s.Image) {
		return "", api.Invalid.Errorf("this server offers no image %.80q, only: %s", s.Image, strings.Join(names, ", "))
	}
	recorded, err := f.imagesOf(ctx, tenant, s.From)
	if err != nil {
		return "", f.Explain(err)
	}
	for _, name := range names {
		if s.Image == "" && slices.Contains(recorded, f.c.Images[name]) {
			s.Image = name
		}
	}
	ref := f.c.Images[cmp.Or(s.Image, DefaultImage)]
	if ref == "" && len(recorded) > 0 { // which would leave the snapshot's in force
		return "", api.Invalid.Errorf("the snapshot was taken on an image, so it needs one that this server offers, other than its back end's own")
	}
	return ref, nil
}

// imagesOf returns the references that a snapshot has recorded, for any back end.
func (f *Fleet) imagesOf(ctx context.Context, tenant, id string) (refs []string, _ error) {
	store, err := f.Store(tenant)
	if err != nil || id == "" {
		return nil, err
	}
	snap, err := (*snapstore.Store)(store).Get(ctx, id)
	if err != nil {
		return nil, err
	}
	var record struct {
		Image  string
		Images map[string]struct{ Ref string }
	}
	_ = json.Unmarshal(snap.Meta, &record) // An import has none.
	refs = append(refs, record.Image)
	for _, image := range record.Images {
		refs = append(refs, image.Ref)
	}
	return slices.DeleteFunc(refs, func(ref string) bool { return ref == "" }), nil
}
