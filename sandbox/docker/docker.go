// Package docker runs each sandbox in a container of a Docker engine, on this machine or
// another. It uses only the Engine API, from version 1.41, and no path of the engine's
// machine. See docs/docker.md.
package docker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/native"
)

// Config describes a back end. The zero value is safe.
type Config struct {
	// Host is the engine's address: unix://PATH, npipe://PATH or tcp://HOST:PORT. The
	// default is $DOCKER_HOST, then the docker command's current context, and then the
	// system's usual socket. TLS follows $DOCKER_TLS_VERIFY and $DOCKER_CERT_PATH.
	Host string
	// Image is that of a sandbox that names none. The default is a slim Python 3.
	Image string
	// GuestImage has paddock-guest or paddock, for Linux, at /paddock. The default is
	// paddock-guest:latest.
	GuestImage string
	// Root makes commands run as uid 0 rather than 1000. That is the root of the engine's
	// machine, with few capabilities, unless the engine maps user ids. If it does, commands
	// run as uid 0 anyway.
	Root bool
	// Dir holds the records of named sandboxes, and snapshots. The default is
	// $PADDOCK_HOME, and without that, paddock in the user's XDG state folder.
	Dir string
}

const defaultImage = "python:3.13-slim"

var errClosed = errors.New("the Docker back end is closed")

// Backend runs sandboxes on one engine. It is safe for concurrent use, and several
// processes may share the engine.
type Backend struct {
	config Config
	engine *engine
	// installing is full while the guest's program is copied to the shared volume.
	installing chan struct{}
	sweeping   sync.Once

	mu        sync.Mutex
	closed    bool
	instances map[*instance]struct{}
}

// New returns a back end, which must be closed. It does not contact the engine yet.
func New(c Config) (*Backend, error) {
	c.Image, c.GuestImage = cmp.Or(c.Image, defaultImage), cmp.Or(c.GuestImage, container.DefaultGuestImage)
	at, err := findEndpoint(c.Host)
	if err != nil {
		return nil, err
	}
	e, err := newEngine(at)
	if err != nil {
		return nil, err
	}
	return &Backend{config: c, engine: e, installing: make(chan struct{}, 1), instances: map[*instance]struct{}{}}, nil
}

// Native is for package sandbox, and no part of the API.
func (b *Backend) Native() native.Traits {
	return native.Traits{Kind: "docker", OCI: true, Dir: b.config.Dir, Holder: holder{b.engine}}
}

// Close ends the sandboxes that are still running. It may be called again.
func (b *Backend) Close() error {
	b.mu.Lock()
	running := slices.Collect(maps.Keys(b.instances))
	b.closed = true
	b.mu.Unlock()
	errs := make([]error, len(running))
	var all sync.WaitGroup
	for i, in := range running {
		all.Go(func() { errs[i] = in.Close() })
	}
	all.Wait()
	b.engine.transport.CloseIdleConnections()
	return errors.Join(errs...)
}
