package docker_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
)

func file(t *testing.T, path string) rig.File {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return rig.File{Data: data}
}

func busybox(t *testing.T) rig.File {
	t.Helper()
	rig.Docker(t)
	path, err := exec.LookPath("busybox")
	must(t, err)
	return file(t, path)
}

// load returns the image's name.
func load(t *testing.T, short string, image v1.Image) string {
	t.Helper()
	ref := "localhost/" + short + ":1"
	rig.Docker(t).Load(t, ref, image)
	return ref
}

// fullGuest is a guest image with the whole of paddock.
func fullGuest(t *testing.T) string {
	return load(t, "full", rig.Image(t, v1.Config{}, map[string]rig.File{"paddock": file(t, testkit.Build(t, "cmd/paddock"))}))
}

func TestImageWithoutAShellAndWithItsOwnIdeas(t *testing.T) {
	leavesNothing(t)
	image := load(t, "odd", rig.Image(t, v1.Config{
		Entrypoint: []string{"/missing"}, Cmd: []string{"argument"}, User: "nobody-here", WorkingDir: "/box/a",
		Env: []string{"PATH=/tools", "GREETING=hello", "GOMEMLIMIT=1", "HOME=/nowhere"}, Labels: map[string]string{"paddock.kind": "kept"},
		Volumes:     map[string]struct{}{"/data": {}, "/workspace": {}},
		Healthcheck: &v1.HealthConfig{Test: []string{"CMD", "/tools/busybox", "touch", "/workspace/checked"}, Interval: time.Millisecond},
	}, map[string]rig.File{
		"tools/busybox": busybox(t), "workspace/old": {}, "data/seed": {}, ".paddock/paddock": {Data: []byte("not the guest")},
		"etc/passwd": {Data: []byte("node:x:1000:1000::/home/node:/bin/sh")}, "etc/ssl/certs/ca-certificates.crt": {Data: []byte("the image's roots\n")},
	}))
	sb := open(t, backend(t, docker.Config{}), sandbox.Config{Image: image})
	res, err := sb.Run(t.Context(), sandbox.Command{Args: []string{"busybox", "sh", "-c",
		`echo $GREETING $HOME $(busybox id -un) $(busybox ls /data) [$(busybox ls -A)]; busybox sed -n '1p;$p' /etc/ssl/certs/ca-certificates.crt`}})
	must(t, err)
	equal(t, "what it sees", string(res.Stdout)+string(res.Stderr), "hello /home/user user seed []\n-----BEGIN CERTIFICATE-----\nthe image's roots\n")
}

func TestImagesThatCannotBeUsed(t *testing.T) {
	leavesNothing(t)
	const build = "go run ./deploy/guest-image"
	empty := rig.Image(t, v1.Config{}, nil)
	config, err := empty.ConfigFile()
	must(t, err)
	config = config.DeepCopy()
	config.Architecture = "s390x"
	foreign, err := mutate.ConfigFile(empty, config)
	must(t, err)
	foreignRef, mismatch := load(t, "foreign", foreign), "is for linux/s390x, and the Docker engine runs linux/"+runtime.GOARCH
	nested := load(t, "nested", rig.Image(t, v1.Config{Volumes: map[string]struct{}{"/workspace/data": {}}}, nil))
	impostor := load(t, "impostor", rig.Image(t, v1.Config{}, map[string]rig.File{"paddock": busybox(t)}))
	for c, want := range map[docker.Config][]string{
		{GuestImage: "not-built:latest"}: {"no guest image not-built:latest", build},
		{GuestImage: foreignRef}:         {mismatch, build},
		{GuestImage: rig.Busybox}:        {"does not work as a guest image", build},
		{GuestImage: impostor}:           {"does not work as a guest image", "applet not found"},
		{Image: foreignRef}:              {mismatch},
		{Image: nested}:                  {`VOLUME at "/workspace/data"`},
		{Image: "../containers/x"}:       {"is no reference to an image"},
		{Image: "a b?c"}:                 {"is no reference to an image"},
	} {
		failsSaying(t, refusal(t, backend(t, c), sandbox.Config{}), want...)
	}
}

func TestEmptiedGuestVolumeIsFilledAgain(t *testing.T) {
	b := backend(t, docker.Config{Image: rig.Busybox})
	must(t, refusal(t, b, sandbox.Config{}))
	for volume := range strings.FieldsSeq(cli(t, "volume", "ls", "--quiet", "--filter", "name=paddock-guest-")) {
		cli(t, "volume", "rm", volume)
		cli(t, "volume", "create", volume)
	}
	sh(t, open(t, b, sandbox.Config{}), "true")
}

func TestPullWithCredentials(t *testing.T) {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ada" || password != "pass?word>" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	ref, err := name.ParseReference(host + "/private")
	must(t, err)
	image := rig.Image(t, v1.Config{}, map[string]rig.File{"bin/sh": busybox(t), "pulled": {}})
	must(t, remote.Write(ref, image, remote.WithAuth(&authn.Basic{Username: "ada", Password: "pass?word>"})))

	b, settings := backend(t, docker.Config{}), t.TempDir()
	t.Setenv("DOCKER_CONFIG", settings)
	var last sandbox.Progress
	c := sandbox.Config{Image: ref.String(), Progress: func(p sandbox.Progress) { last = p }}
	failsSaying(t, refusal(t, b, c), "pull "+c.Image, "auth")

	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ada:pass?word>")))
	must(t, os.WriteFile(filepath.Join(settings, "config.json"), []byte(login), 0o600))
	sh(t, open(t, b, c), "test -e /pulled")
	if last.Step != "pulling "+c.Image || last.Total == 0 || last.Done != last.Total {
		t.Errorf("the last progress was %+v", last)
	}
	failsSaying(t, refusal(t, b, sandbox.Config{Image: host + "/absent"}), "pull "+host+"/absent", "not found")
	server.Close()
	must(t, refusal(t, b, c)) // it is not pulled again
}
