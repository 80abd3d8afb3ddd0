package image

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	server "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// A testRegistry is a real one on loopback. front, if set, may answer in its place.
type testRegistry struct {
	host     string
	requests atomic.Int64
	front    atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func newRegistry(t *testing.T) *testRegistry {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE"} {
		t.Setenv(variable, home)
	}
	r, inner := &testRegistry{}, server.New(server.Logger(log.New(io.Discard, "", 0)))
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		if front := r.front.Load(); front == nil || !(*front)(w, req) {
			inner.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(s.Close)
	r.host = s.Listener.Addr().String()
	return r
}

func (r *testRegistry) push(t *testing.T, tag string, img remote.Taggable) string {
	ref := r.host + "/team/app:" + tag
	check(t, remote.Push(must(name.ParseReference(ref)), img))
	return ref
}

func (r *testRegistry) intercept(front func(http.ResponseWriter, *http.Request) bool) {
	r.front.Store(&front)
}

func forPlatform(img v1.Image, system, arch, variant string) mutate.IndexAddendum {
	return mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: system, Architecture: arch, Variant: variant}}}
}

// platforms returns an index in which img is the one for this machine.
func platforms(t *testing.T, img v1.Image) v1.ImageIndex {
	other := build(t, "other=1")
	return mutate.AppendManifests(empty.Index,
		forPlatform(other, "unknown", "unknown", ""), forPlatform(other, "windows", runtime.GOARCH, ""),
		forPlatform(other, "linux", "mips", ""), forPlatform(other, "linux", runtime.GOARCH, "v99"),
		forPlatform(img, "linux", runtime.GOARCH, ""))
}

func TestTagIsRemembered(t *testing.T) {
	r, opts := newRegistry(t), Options{CacheDir: t.TempDir()}
	first := build(t, "a=1 | b=1")
	ref := r.push(t, "1", first)
	wantTree(t, ref, opts, "a=1 b=1")

	r.push(t, "1", build(t, "a=2"))
	before := r.requests.Load()
	if im := must(Open(t.Context(), ref, opts)); im.ID != must(first.ConfigName()).Hex || r.requests.Load() != before {
		t.Errorf("ID %s after %d requests", im.ID, r.requests.Load()-before)
	}
	wantTree(t, ref, opts, "a=1 b=1")
	wantTree(t, ref, Options{CacheDir: opts.CacheDir, Refresh: true}, "a=2")
	wantTree(t, ref, opts, "a=2")
	wantTree(t, r.host+"/team/app@"+must(first.Digest()).String(), opts, "a=1 b=1")

	_, err := Open(t.Context(), r.host+"/team/app:2", opts)
	wantError(t, err, "has no such image or tag")
}

func TestPlatforms(t *testing.T) {
	r := newRegistry(t)
	wantTree(t, r.push(t, "many", platforms(t, build(t, "a=1"))), Options{}, "a=1")
	_, err := Open(t.Context(), r.push(t, "foreign", mutate.AppendManifests(empty.Index, forPlatform(build(t, "a=1"), "linux", "mips", ""))), Options{})
	wantError(t, err, `it is for "linux/mips", and this machine needs linux/`+runtime.GOARCH)
}

func TestCredentials(t *testing.T) {
	r := newRegistry(t)
	ref := r.push(t, "private", build(t, "a=1"))
	r.intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if user, password, _ := req.BasicAuth(); user == "ann" && password == "right-word" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	login := func(password string) {
		config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, base64.StdEncoding.EncodeToString([]byte("ann:"+password)))
		check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(config), 0o600))
	}
	opts := Options{CacheDir: t.TempDir()}
	for range 2 {
		_, err := Open(t.Context(), ref, opts)
		wantError(t, err, "docker login "+r.host)
		login("wrong-word")
	}
	login("right-word")
	wantTree(t, ref, opts, "a=1")
}

func TestRegistryThatMisbehaves(t *testing.T) {
	r, img := newRegistry(t), build(t, "a=1")
	ref := r.push(t, "1", img)
	layer, config := must(must(img.Layers())[0].Digest()).Hex, must(img.ConfigName()).Hex
	otherLayer := string(must(io.ReadAll(must(must(build(t, "a=2").Layers())[0].Compressed()))))
	for _, c := range []struct {
		path   string
		status int
		body   string
		want   string
	}{
		{layer, 200, otherLayer, "layer 1: "},
		{layer, 404, "", "refresh the image"},
		{config, 200, "{}", "checksum"},
		{"manifests/1", 200, `{"schemaVersion": 1}`, "obsolete schema 1"},
		{"manifests/1", 200, "<html>", "the manifest is damaged"},
		{"manifests/1", 400, "\x1b[2J", `\x1b[2J`},
	} {
		r.intercept(func(w http.ResponseWriter, req *http.Request) bool {
			if !strings.HasSuffix(req.URL.Path, c.path) {
				return false
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
			return true
		})
		_, err := flatten(t, ref, Options{})
		wantError(t, err, c.want)
	}
}

// recorder sends nothing anywhere.
type recorder struct{ asked bool }

func (r *recorder) RoundTrip(*http.Request) (*http.Response, error) {
	r.asked = true
	return &http.Response{Body: http.NoBody}, nil
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for url, want := range map[string]bool{
		"https://registry.test/v2/": true, "http://localhost:5000/v2/": true, "http://[::1]/v2/": true,
		"http://10.0.0.1:5000/v2/": false, "http://registry.test/v2/": false, "http://localhost.test/v2/": false,
	} {
		next := &recorder{}
		resp, err := guard{next, time.Minute}.RoundTrip(must(http.NewRequest(http.MethodGet, url, nil)))
		if err == nil {
			check(t, resp.Body.Close())
		}
		if next.asked != want || (err == nil) != want {
			t.Errorf("%s: sent is %v (%v)", url, next.asked, err)
		}
	}
}

func TestStalledRegistry(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/body" {
			w.(http.Flusher).Flush()
		}
		<-req.Context().Done()
	}))
	defer s.Close()
	client := http.Client{Transport: guard{s.Client().Transport, 100 * time.Millisecond}}
	for _, path := range []string{"/head", "/body"} {
		resp, err := client.Get(s.URL + path)
		if err == nil {
			_, err = io.ReadAll(resp.Body)
			check(t, resp.Body.Close())
		}
		if !errors.Is(err, errStalled) {
			t.Errorf("%s: %v", path, err)
		}
	}
}
