package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// image is one that the engine has.
type image struct {
	ID, Os, Architecture string
	Config               struct{ Volumes map[string]struct{} }
}

// findImage pulls an image only if the engine lacks it, and pull is set.
func (e *engine) findImage(ctx context.Context, ref string, pull bool, progress func(sandbox.Progress)) (found image, err error) {
	parsed, err := name.ParseReference(ref)
	if err != nil || strings.Contains(ref, "..") {
		return found, fmt.Errorf("%.200q is no reference to an image in a Docker engine or a registry", ref)
	}
	route := "GET /images/" + (&url.URL{Path: ref}).EscapedPath() + "/json"
	if err = e.call(ctx, route, nil, &found); pull && refused(err, http.StatusNotFound) {
		if err := e.pull(ctx, parsed, progress); err != nil {
			return found, fmt.Errorf("pull %s: %w", ref, err)
		}
		err = e.call(ctx, route, nil, &found)
	}
	if err != nil {
		return found, err
	}
	f, err := e.describe(ctx)
	if err == nil && (found.Os != f.Os || found.Architecture != f.Arch) {
		err = fmt.Errorf("the image %s is for %s/%s, and the Docker engine runs %s/%s", ref, found.Os, found.Architecture, f.Os, f.Arch)
	}
	return found, err
}

// credentials are the user's for a registry, as `docker login` left them.
func credentials(ctx context.Context, repository name.Repository) (http.Header, error) {
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil || found == authn.Anonymous {
		return nil, err
	}
	c, err := authn.Authorization(ctx, found)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(map[string]string{
		"username": c.Username, "password": c.Password, "identitytoken": c.IdentityToken, "registrytoken": c.RegistryToken,
		"serveraddress": repository.RegistryStr(),
	})
	return http.Header{"X-Registry-Auth": {base64.URLEncoding.EncodeToString(text)}}, err
}

func (e *engine) pull(ctx context.Context, ref name.Reference, progress func(sandbox.Progress)) error {
	step := "pulling " + ref.String()
	progress(sandbox.Progress{Step: step})
	header, err := credentials(ctx, ref.Context())
	if err != nil {
		return fmt.Errorf("find the credentials for %s: %w", ref.Context().RegistryStr(), err)
	}
	// Without a tag the engine would pull them all.
	events, err := e.stream(ctx, "POST /images/create?"+url.Values{"fromImage": {ref.String()}, "tag": {ref.Identifier()}}.Encode(), header)
	if err != nil {
		return err
	}
	defer events.Close()
	type amount struct{ Current, Total int64 }
	layers := map[string]amount{}
	for decoder := json.NewDecoder(events); ; {
		var event struct {
			ID, Status     string
			ProgressDetail amount
			ErrorDetail    *refusal
		}
		switch err := decoder.Decode(&event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case event.ErrorDetail != nil:
			return event.ErrorDetail
		case event.Status == "Downloading":
			layers[event.ID] = event.ProgressDetail
		case event.Status == "Download complete":
			size := max(layers[event.ID].Current, layers[event.ID].Total)
			layers[event.ID] = amount{size, size}
		default:
			continue
		}
		sum := sandbox.Progress{Step: step}
		for _, layer := range layers {
			sum.Done, sum.Total = sum.Done+layer.Current, sum.Total+max(layer.Current, layer.Total)
		}
		progress(sum)
	}
}
