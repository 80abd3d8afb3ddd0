package sandbox

import (
	"maps"
	"regexp"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/native"
)

// namedImage is an image as it was given to one kind of back end.
type namedImage struct {
	Ref string `json:"ref"`
	OCI bool   `json:"oci,omitempty"`
}

var (
	// archive matches the references that the local back end takes for files.
	archive = regexp.MustCompile(`^(\.\.?(/|#|$)|/)|\.(tar|tar\.gz|tgz|tar\.zst)(#|$)`)
	// withRegistry matches those that start with a registry which is not the machine's own.
	withRegistry = regexp.MustCompile(`^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\.[A-Za-z][A-Za-z0-9-]*(:[0-9]+)?/`)
)

// images returns the record's images by kind of back end.
func (r record) images() map[string]namedImage {
	all := map[string]namedImage{}
	if maps.Copy(all, r.Images); r.Image != "" {
		all[native.Local] = namedImage{r.Image, true}
	}
	return all
}

// imageFor returns the image for a back end, or else one that was named for another. That
// serves only if it means the same here: a short name may be an engine's own build, which
// no registry must stand in for, while the local back end takes it from Docker Hub.
func (r record) imageFor(t native.Traits) (ref, foreign string) {
	all := r.images()
	if own, ok := all[t.Kind]; ok {
		return own.Ref, ""
	}
	for _, kind := range slices.Sorted(maps.Keys(all)) {
		image := all[kind]
		if t.OCI && image.OCI && !archive.MatchString(image.Ref) && (kind == native.Local || withRegistry.MatchString(image.Ref)) {
			return image.Ref, ""
		}
		foreign = image.Ref
	}
	return "", foreign
}

// setImage notes an image that the caller has named. If it takes the place of another,
// the images of other back ends no longer describe the sandbox.
func (r *record) setImage(t native.Traits, ref string) {
	if was, _ := r.imageFor(t); was != "" && was != ref {
		r.Image, r.Images = "", nil
	}
	if t.Kind == native.Local {
		r.Image = ref
		return
	}
	images := map[string]namedImage{}
	maps.Copy(images, r.Images)
	images[t.Kind] = namedImage{ref, t.OCI}
	r.Images = images
}
