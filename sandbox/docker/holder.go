package docker

import (
	"context"
	"net/http"
	"net/url"
)

// containerName takes a sandbox's id, or the key of a named one.
func containerName(id string) string { return "paddock-" + url.QueryEscape(id) }

// ownGuestVolume holds the guest's program for a container that is kept. A container's
// mounts cannot change, so that is the only way for it to get a newer guest.
func ownGuestVolume(container string) string { return container + "-guest" }

// holder keeps a named sandbox as its stopped container.
type holder struct{ engine *engine }

func (h holder) Place() string { return h.engine.host }

func (h holder) Holds(ctx context.Context, key string) (bool, error) {
	_, err := h.engine.inspect(ctx, containerName(key))
	return err == nil, unless(err, http.StatusNotFound)
}

func (h holder) Drop(ctx context.Context, key string) error {
	return h.engine.drop(ctx, containerName(key))
}

// drop removes a container that was kept, and all its volumes.
func (e *engine) drop(ctx context.Context, name string) error {
	if err := e.remove(ctx, name); err != nil {
		return err
	}
	return unless(e.call(ctx, "DELETE /volumes/"+ownGuestVolume(name), nil, nil), http.StatusNotFound)
}
