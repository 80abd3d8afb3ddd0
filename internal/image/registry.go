package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// A registry is an image's name in one, and once open a connection.
type registry struct {
	ref    name.Reference
	puller *remote.Puller
}

func parseRemote(ref string) (origin, error) {
	// Pulling a stranger's image in place of the user's own would be the worse guess.
	for _, file := range []string{"", "index.json", "manifest.json"} {
		if info, err := os.Stat(filepath.Join(ref, file)); err == nil && info.Mode().IsRegular() && (file != "" || !isProgram(info)) {
			return nil, fmt.Errorf("this is also a local path: write %q for that, or add the tag or the registry's name", "./"+ref)
		}
	}
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return nil, errors.New(`this is neither [REGISTRY/]NAME[:TAG|@DIGEST] with a lower-case name, nor a path that starts with "/" or "./"`)
	}
	return registry{ref: parsed}, nil
}

func isProgram(info os.FileInfo) bool { return info.Mode()&0o111 != 0 }

func (r registry) identify() (key, stamp string, err error) { return r.ref.Name(), "", nil }

func (r registry) open(context.Context, Options) (store, error) {
	var err error
	r.puller, err = remote.NewPuller(
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithTransport(guard{remote.DefaultTransport, 2 * time.Minute}),
		remote.WithUserAgent("paddock"))
	return r, err
}

func (r registry) close() {}

func (r registry) describe(ctx context.Context) (*description, error) {
	top := opener(func(ctx context.Context, _ blob) (io.ReadCloser, error) { return r.manifest(ctx, r.ref) })
	data, err := top.load(ctx, "the manifest", blob{}) // the library verifies a reference by digest
	if err != nil {
		return nil, err
	}
	var doc document
	if err := decode("the manifest", data, &doc); err != nil {
		return nil, err
	}
	return follow(ctx, doc, func(ctx context.Context, b blob) (io.ReadCloser, error) {
		return r.manifest(ctx, r.ref.Context().Digest(b.Digest))
	}, r.blob)
}

func (r registry) manifest(ctx context.Context, ref name.Reference) (io.ReadCloser, error) {
	d, err := r.puller.Get(ctx, ref)
	if err != nil {
		return nil, r.explain(err, "has no such image or tag")
	}
	return io.NopCloser(bytes.NewReader(d.Manifest)), nil
}

// blob asks only the registry, never the other URLs that a manifest may give.
func (r registry) blob(ctx context.Context, b blob) (content io.ReadCloser, err error) {
	l, err := r.puller.Layer(ctx, r.ref.Context().Digest(b.Digest))
	if err == nil {
		content, err = l.Compressed()
	}
	return content, r.explain(err, "no longer has "+b.Digest+": if the tag has moved, refresh the image")
}

// explain words a registry's refusal, and quotes whatever text it sent.
func (r registry) explain(err error, notFound string) error {
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	host := r.ref.Context().RegistryStr()
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s refuses access: check the name, and if the image is private run `docker login %[1]s`", host)
	case http.StatusNotFound:
		return fmt.Errorf("%s %s", host, notFound)
	}
	return fmt.Errorf("%s answered with status %d: %.400q", host, refusal.StatusCode, refusal.Error())
}

// guard refuses plain HTTP, to which the library falls back for private addresses,
// credentials and all. It also ends a request that makes no progress.
type guard struct {
	next  http.RoundTripper
	stall time.Duration
}

var errStalled = errors.New("the registry has stopped answering")

func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	host := req.URL.Hostname()
	if addr, _ := netip.ParseAddr(host); req.URL.Scheme != "https" && host != "localhost" && !addr.IsLoopback() {
		return nil, fmt.Errorf("%s is not on loopback, so it must use HTTPS", host)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	body := &watchedBody{stall: g.stall, cancel: cancel, timer: time.AfterFunc(g.stall, func() { cancel(errStalled) })}
	resp, err := g.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		body.stop()
		return nil, err
	}
	body.ReadCloser, resp.Body = resp.Body, body
	return resp, nil
}

type watchedBody struct {
	io.ReadCloser
	stall  time.Duration
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}
