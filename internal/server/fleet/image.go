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
	if s.From != "" && s.Image == "" {
		store, err := f.Store(tenant)
		if err != nil {
			return "", err
		}
		snap, err := (*snapstore.Store)(store).Get(ctx, s.From)
		if err != nil {
			return "", f.Explain(err)
		}
		var recorded struct{ Image string }
		_ = json.Unmarshal(snap.Meta, &recorded) // An import has none.
		if at := slices.IndexFunc(f.Images(), func(name string) bool { return f.c.Images[name] == recorded.Image }); at > -1 {
			s.Image = f.Images()[at]
		} else if f.c.Images[DefaultImage] == "" { // which would leave the snapshot's in force
			return "", api.Invalid.Errorf("the snapshot's image is no longer on offer: name one of %s", strings.Join(f.Images(), ", "))
		}
		if s.Image == DefaultImage {
			s.Image = ""
		}
	} else if s.From != "" && f.c.Images[s.Image] == "" && s.Image == DefaultImage {
		s.Image = ""
		ref, err := f.chooseImage(ctx, tenant, s)
		if err == nil && ref != "" {
			err = api.Invalid.Errorf("the snapshot was taken on the image %s, and cannot move to this server's default", s.Image)
		}
		return ref, err
	}
	ref, offered := f.c.Images[cmp.Or(s.Image, DefaultImage)]
	if !offered && s.Image != "" && s.Image != DefaultImage {
		return "", api.Invalid.Errorf("this server offers no image %.80q, only: %s", s.Image, strings.Join(f.Images(), ", "))
	}
	return ref, nil
}
