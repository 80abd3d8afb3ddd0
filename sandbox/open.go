package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"

	"github.com/paddock-sandbox/paddock/egress"
)

// Workspace is the folder in which commands start, and from which relative paths do.
const Workspace = "/workspace"

// Config describes a sandbox. The zero value is an empty one with no network, which
// leaves nothing behind.
type Config struct {
	// Name makes the sandbox last: the next Open with that name finds its files,
	// image and policy, but not its processes. One Open holds a name at a time, and
	// others wait. A name is up to 64 letters, digits, '.', '_' and '-'.
	Name string
	// Existing makes a new Name an [ErrNotFound].
	Existing bool

	// Image is an OCI image: a registry's reference, or the path of an archive.
	// The default is up to the back end.
	Image string
	// Env is added to the environment of every command. The sandbox can read it,
	// so it is no place for secrets.
	Env    map[string]string
	Limits Limits

	// Egress configures the firewall.
	Egress egress.Config

	// Progress, if set, is told of work that may take long. It is called from one
	// goroutine at a time, and not after Open returns.
	Progress func(Progress)
}

// Progress is a report on a step of [Open].
type Progress struct {
	Step string
	// Done and Total are in bytes. Total is zero if it is not known.
	Done, Total int64
}

// Open starts a sandbox. The context bounds only that: the sandbox runs until it
// is closed, or reaches its idle or lifetime limit.
func Open(ctx context.Context, backend Backend, c Config) (_ *Sandbox, err error) {
	limits := c.Limits.withDefaults(c.Name != "")
	if err := errors.Join(limits.check(), checkEnv(c.Env)); err != nil {
		return nil, err
	}
	if c.Progress == nil {
		c.Progress = func(Progress) {}
	}
	s := newSandbox(strings.ToLower(rand.Text()[:16]), c.Name)
	s.env, s.limits, s.outputAsked = maps.Clone(c.Env), limits, c.Limits.Output != 0
	defer func() {
		if err != nil {
			err = errors.Join(err, s.release())
		}
	}()
	if c.Name != "" {
		if err := s.claimName(ctx, backend, &c); err != nil {
			return nil, err
		}
		backend = s.claim
	} else if c.Existing {
		return nil, errors.New("an existing sandbox needs a name")
	}
	if err := s.openGateway(c.Egress); err != nil {
		return nil, err
	}
	s.instance, err = backend.Start(ctx, Spec{ID: s.id, Image: c.Image, Limits: limits, Asked: c.Limits, Gateway: s.gateway, Progress: c.Progress})
	if err != nil {
		return nil, err
	}
	s.limits, s.unenforced = s.instance.Limits()
	if err := s.updateRecord(func(*record) {}); err != nil {
		return nil, err
	}
	s.supervise()
	return s, nil
}
