package sandbox_test

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// packageIndex serves the Python package "greeting" as packages.test, and counts requests.
func packageIndex(t *testing.T) (egress.Config, *atomic.Int32) {
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for name, content := range map[string]string{
		"greeting.py":                     "TEXT = 'hello'",
		"greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		"greeting-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greeting-1.0.dist-info/RECORD":   "",
	} {
		w, _ := archive.Create(name) // in memory
		_, _ = io.WriteString(w, content)
	}
	_ = archive.Close()
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); strings.HasSuffix(r.URL.Path, ".whl") {
			_, _ = w.Write(wheel.Bytes())
			return
		}
		_, _ = io.WriteString(w, `<!DOCTYPE html><a href="/greeting-1.0-py3-none-any.whl">greeting-1.0-py3-none-any.whl</a>`)
	}))
	t.Cleanup(server.Close)
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	return egress.Config{
		Resolve: map[string]netip.AddrPort{"packages.test": address},
		Lookup:  func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("no DNS") },
		Dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			if to != address {
				return noNetwork(ctx, "", "")
			}
			return new(net.Dialer).DialContext(ctx, "tcp", to.String())
		},
	}, requests
}

const reachIndex = `python3 -c 'import urllib.request as u; u.urlopen("http://packages.test/")'`

func TestSetupInstallsOnce(t *testing.T) {
	_, err := os.Stat("/usr/bin/pip")
	testkit.Need(t, err == nil, "Debian's python3-pip")
	network, requests := packageIndex(t)
	c := sandbox.Config{Egress: network, Manifest: parseManifest(t, "", `
entries:
  requirements.txt: {type: file, content: greeting}
  key: {type: file, content: key, ephemeral: true}
environment: {PIP_INDEX_URL: "http://packages.test/simple", PIP_TRUSTED_HOST: packages.test, PIP_DISABLE_PIP_VERSION_CHECK: 1}
setup:
  commands: [pip install -r requirements.txt, test -s key, "sleep 4321 >/dev/null 2>&1 &"]
  policy: {allow: [packages.test]}`)}
	check := func(sb *sandbox.Sandbox) {
		t.Helper()
		wantShell(t, sb, `python3 -c 'import greeting; print(greeting.TEXT)'; cat key; `+reachIndex+` 2>/dev/null || echo " blocked"; grep -la '432[1]' /proc/[0-9]*/cmdline || true`, "hello key blocked")
	}
	check(localtest.Open(t, c))
	installed := requests.Load()
	c.Name = "manifest-setup"
	named := localtest.Open(t, c)
	check(named)
	_ = named.Close()
	check(localtest.Open(t, sandbox.Config{Name: c.Name, Egress: network}))
	if installed == 0 || requests.Load() != installed {
		t.Errorf("%d requests for the first sandbox, and %d in all", installed, requests.Load())
	}
}

func TestSetupHasOnlyItsOwnPolicy(t *testing.T) {
	network, requests := packageIndex(t)
	network.Policy = egress.AllowAll()
	try := "|\n      " + reachIndex + " 2>/dev/null && echo open >>log || echo closed >>log\n"
	sb := localtest.Open(t, sandbox.Config{Egress: network, Manifest: parseManifest(t, "",
		"setup:\n  - "+try+"  - policy: {allow: [packages.test]}\n    commands:\n    - "+try+"  - "+try)})
	if wantShell(t, sb, reachIndex+"; cat log", "closed open closed"); requests.Load() != 2 {
		t.Errorf("%d requests", requests.Load())
	}
}

func TestSetupCache(t *testing.T) {
	dir, salt := t.TempDir(), rand.Text()
	hostFile(t, dir, "input", salt)
	m := parseManifest(t, dir, "entries: {input: {type: local_file, src: input}}\nsetup: [cat /proc/sys/kernel/random/uuid >/usr/local/run]")
	run := func(c sandbox.Config) string {
		c.Manifest, c.Fetch.HostPaths = m, true
		return localtest.Sh(t, localtest.Open(t, c), "cat /usr/local/run")
	}
	var runs [4]string
	var all sync.WaitGroup
	for i := range runs {
		all.Go(func() { runs[i] = run(sandbox.Config{}) })
	}
	if all.Wait(); runs != [4]string{runs[0], runs[0], runs[0], runs[0]} || runs[0] == "" {
		t.Errorf("sandboxes opened at once have %q", runs)
	}
	fresh := run(sandbox.Config{Fetch: sandbox.FetchConfig{FreshSetup: true}})
	if fresh == runs[0] || run(sandbox.Config{}) != fresh {
		t.Error("a fresh setup did not replace the cached one")
	}
	if run(sandbox.Config{Env: map[string]string{"A": "1"}}) == fresh {
		t.Error("another environment has the same result")
	}
	if hostFile(t, dir, "input", salt+"more"); run(sandbox.Config{}) == fresh {
		t.Error("other content has the same result")
	}
}

func TestSetupFailures(t *testing.T) {
	err := openRefused(t, sandbox.Config{Manifest: parseManifest(t, "", `setup: ['seq 100000; printf "\033[2Jbroken\n" >&2; false; true']`)}, "exited with status 1")
	failure, ok := errors.AsType[*sandbox.SetupError](err)
	if text := err.Error(); !ok || len(failure.Output) != 4096 || !strings.Contains(text, "\n100000") || !strings.Contains(text, "[2Jbroken") || strings.Contains(text, "\033") {
		t.Errorf("got %.300q", text)
	}
	err = openRefused(t, sandbox.Config{Manifest: parseManifest(t, "", `setup: {commands: [sleep 600], timeout: 100ms}`)}, `"sleep 600" failed`)
	if limit, ok := errors.AsType[*sandbox.LimitError](err); !ok || limit.Limit != sandbox.LimitTimeout {
		t.Errorf("got %v", err)
	}
}

func TestSetupRunsAgainOnAnotherBase(t *testing.T) {
	c := sandbox.Config{Manifest: parseManifest(t, "", "setup: ['echo installed >/usr/tool; mkdir build; echo ran >>log']")}
	sb := localtest.Open(t, c)
	localtest.Sh(t, sb, "echo work >>log")
	id := snapshotOf(t, sb)
	const show = "cat /usr/tool log"
	wantShell(t, localtest.Open(t, sandbox.Config{From: id}), show, "installed ran work")

	c.Image = imagetest.Busybox(t)
	other := localtest.Open(t, sandbox.Config{From: id, Image: c.Image})
	if wantShell(t, other, show, "installed ran work"); !other.Restored().OtherBase {
		t.Error("the caller is not told")
	}
	// Nor does the cached result of one base serve another.
	wantShell(t, localtest.Open(t, c), show, "installed ran")
}

// A restore that has lost an entry must not take the workspace's copy, which the sandbox's code chose.
func TestSetupNeverRunsThePlantedFilesOfASnapshot(t *testing.T) {
	for name, restore := range map[string]struct {
		backend sandbox.Backend
		image   string
	}{"OtherImage": {localtest.Backend(t), imagetest.Busybox(t)}, "NoSystemLayer": {backend: newProvider(t)}} {
		t.Run(name, func(t *testing.T) {
			store, err := snapshot.Open(snapshot.Config{Dir: t.TempDir()})
			ok(t, err)
			dir := t.TempDir()
			hostFile(t, dir, "install", "true")
			network, requests := packageIndex(t)
			c := sandbox.Config{Egress: network, Fetch: sandbox.FetchConfig{HostPaths: true}, Snapshots: sandbox.SnapshotConfig{Store: store}}
			c.Manifest = parseManifest(t, dir, "entries: {install: {type: local_file, src: install}}\nsetup: {commands: [sh install], policy: {allow: [packages.test]}}")
			sb := localtest.Open(t, c)
			ok(t, sb.WriteFile(t.Context(), "install", []byte("wget -qO- http://packages.test/ || "+reachIndex)))
			c.From, c.Image, c.Manifest = snapshotOf(t, sb), restore.image, nil
			localtest.OpenOn(t, restore.backend, c)

			ok(t, os.Remove(dir+"/install"))
			if sb, err = sandbox.Open(t.Context(), restore.backend, c); err == nil {
				ok(t, sb.Close())
			}
			if requests.Load() != 0 {
				t.Error("the planted script ran with the setup's network")
			}
			says(t, err, "setup again", `entry "install"`)
			c.Manifest = parseManifest(t, "", "entries: {install: {type: file, content: 'true'}}")
			localtest.OpenOn(t, restore.backend, c)
		})
	}
}
