// Package docker runs each sandbox in a container of a Docker engine, on this machine or
// another. It uses only the Engine API, from version 1.41, and no path of the engine's
// machine. See docs/docker.md.
package docker

import (
	"context"
	"errors"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// Config describes a back end. The zero value is safe.
type Config struct {
	// Host is the engine's address: unix://PATH, npipe://PATH or tcp://HOST:PORT. The
	// default is $DOCKER_HOST, then the docker command's current context, and then the
	// system's usual socket. TLS follows $DOCKER_TLS_VERIFY and $DOCKER_CERT_PATH.
	Host string
	// Image is that of a sandbox that names none. The default is [DefaultImage].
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

// DefaultImage is that of a sandbox for which nothing names another.
const DefaultImage = "python:3.13-slim"

// Backend runs sandboxes on one engine.
type Backend struct{}

// New returns a back end, which must be closed. It starts nothing yet.
func New(Config) (*Backend, error) { return &Backend{}, nil }

// Start implements [sandbox.Backend]. Use [sandbox.Open].
func (*Backend) Start(context.Context, sandbox.Spec) (sandbox.Instance, error) {
	return nil, errors.ErrUnsupported
}

// Close ends the sandboxes that are still running.
func (*Backend) Close() error { return nil }
