package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// endpoint is where an engine listens.
type endpoint struct {
	host string
	// certificates, if set, is the folder with ca.pem, cert.pem and key.pem, and asks for TLS.
	certificates string
}

// findEndpoint looks where the docker command does.
func findEndpoint(host string) (endpoint, error) {
	dir := os.Getenv("DOCKER_CONFIG")
	if home, err := os.UserHomeDir(); dir == "" && err == nil {
		dir = filepath.Join(home, ".docker")
	}
	if at := (endpoint{host: cmp.Or(host, os.Getenv("DOCKER_HOST"))}); at.host != "" {
		if at.certificates = os.Getenv("DOCKER_CERT_PATH"); os.Getenv("DOCKER_TLS_VERIFY") != "" {
			at.certificates = cmp.Or(at.certificates, dir, ".docker")
		}
		return at, nil
	}
	settings := struct{ CurrentContext string }{os.Getenv("DOCKER_CONTEXT")}
	if settings.CurrentContext == "" && dir != "" {
		if err := readJSON(filepath.Join(dir, "config.json"), &settings); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return endpoint{}, err
		}
	}
	name := settings.CurrentContext
	if name == "" || name == "default" {
		return endpoint{host: defaultHost}, nil
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	if err := readJSON(filepath.Join(dir, "contexts", "meta", id, "meta.json"), &meta); err != nil {
		return endpoint{}, fmt.Errorf("the Docker context %q: %w", name, err)
	}
	at := endpoint{meta.Endpoints.Docker.Host, filepath.Join(dir, "contexts", "tls", id, "docker")}
	if _, err := os.Stat(at.certificates); errors.Is(err, fs.ErrNotExist) {
		at.certificates = ""
	}
	return at, nil
}

func readJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil || len(data) == 0 {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

type dialFunc func(context.Context) (net.Conn, error)

func (at endpoint) dialer() (dialFunc, error) {
	plain := &net.Dialer{Timeout: 30 * time.Second}
	switch scheme, address, _ := strings.Cut(at.host, "://"); {
	case address == "":
	case scheme == "unix":
		return func(ctx context.Context) (net.Conn, error) { return plain.DialContext(ctx, "unix", address) }, nil
	case scheme == "npipe":
		return func(ctx context.Context) (net.Conn, error) { return dialPipe(ctx, address) }, nil
	case scheme == "tcp":
		address = strings.TrimSuffix(address, "/")
		dial, port := plain.DialContext, "2375"
		if at.certificates != "" {
			config, err := at.tlsConfig()
			if err != nil {
				return nil, fmt.Errorf("the certificates for the Docker engine: %w", err)
			}
			dial, port = (&tls.Dialer{NetDialer: plain, Config: config}).DialContext, "2376"
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			address += ":" + port
		}
		return func(ctx context.Context) (net.Conn, error) { return dial(ctx, "tcp", address) }, nil
	}
	return nil, fmt.Errorf("%q is no address of a Docker engine that Paddock can use: give unix://PATH, npipe://PATH or tcp://HOST:PORT", at.host)
}

// tlsConfig always verifies the engine: without ca.pem, by the system's authorities.
func (at endpoint) tlsConfig() (*tls.Config, error) {
	config := new(tls.Config)
	file := func(name string) string { return filepath.Join(at.certificates, name) }
	if authority, err := os.ReadFile(file("ca.pem")); err == nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, fmt.Errorf("%s holds no certificate", file("ca.pem"))
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if _, err := os.Stat(file("cert.pem")); errors.Is(err, fs.ErrNotExist) {
		return config, nil
	}
	own, err := tls.LoadX509KeyPair(file("cert.pem"), file("key.pem"))
	config.Certificates = []tls.Certificate{own}
	return config, err
}
