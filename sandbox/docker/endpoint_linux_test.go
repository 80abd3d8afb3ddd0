package docker_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
)

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, content, 0o600))
}

// overTLS puts the rig's engine behind a port that asks for a certificate, which it leaves in dir.
func overTLS(t *testing.T, dir string) (host string) {
	socket := strings.TrimPrefix(rig.Docker(t).Host, "unix://")
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
	})
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	write(t, dir+"/ca.pem", certificate)
	write(t, dir+"/cert.pem", certificate)
	write(t, dir+"/key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	return "tcp://" + server.Listener.Addr().String()
}

func TestTLSFromVariables(t *testing.T) {
	dir := t.TempDir()
	config := docker.Config{Host: overTLS(t, dir), Image: rig.Busybox}
	t.Setenv("DOCKER_CERT_PATH", dir)
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	equal(t, "a command", sh(t, open(t, backend(t, config), sandbox.Config{}), "echo over TLS"), "over TLS")
	must(t, os.Remove(dir+"/ca.pem"))
	failsSaying(t, refusal(t, backend(t, config), sandbox.Config{}), "unknown authority")
}

func TestCurrentContext(t *testing.T) {
	dir := t.TempDir()
	certificates := t.TempDir()
	host := overTLS(t, certificates)
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("DOCKER_HOST", "")
	rig.Run(t, "docker", "context", "create", "far", "--docker", fmt.Sprintf("host=%s,ca=%s/ca.pem,cert=%[2]s/cert.pem,key=%[2]s/key.pem", host, certificates))
	rig.Run(t, "docker", "context", "use", "far")
	b, err := docker.New(docker.Config{Image: rig.Busybox, Dir: t.TempDir()})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	if place := b.Native().Holder.Place(); place != host {
		t.Fatalf("the engine is at %s", place)
	}
	sh(t, open(t, b, sandbox.Config{}), "true")

	t.Setenv("DOCKER_CONTEXT", "gone")
	_, err = docker.New(docker.Config{})
	failsSaying(t, err, `context "gone"`)
}

func TestEnginesThatCannotBeUsed(t *testing.T) {
	t.Setenv("DOCKER_CERT_PATH", "")
	t.Setenv("DOCKER_TLS_VERIFY", "")
	for _, host := range []string{"ssh://user@box.test", "unix://", "box.test"} {
		_, err := docker.New(docker.Config{Host: host})
		failsSaying(t, err, host, "unix://PATH")
	}
	answering := func(version string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, version) }))
		t.Cleanup(server.Close)
		return "tcp://" + server.Listener.Addr().String()
	}
	for host, want := range map[string]string{
		"unix://" + t.TempDir() + "/none":                    "Start one, or set DOCKER_HOST",
		answering(`{"ApiVersion": "1.40", "Os": "linux"}`):   "needs 1.41",
		answering(`{"ApiVersion": "1.50", "Os": "windows"}`): "switch it to Linux containers",
		answering(`<html>`):                                  "read the answer",
	} {
		b, err := docker.New(docker.Config{Host: host, Dir: t.TempDir()})
		must(t, err)
		failsSaying(t, refusal(t, b, sandbox.Config{}), host, want)
		must(t, b.Close())
	}
}
