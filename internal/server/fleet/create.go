package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	// MaxTimeout is the longest that a sandbox may go without renewal.
	MaxTimeout     = 24 * time.Hour
	defaultTimeout = 30 * time.Minute
	maxMetadata    = 16 << 10
	maxEnv         = 128 << 10
	maxBackground  = 256
)

// Spec describes a new sandbox, as [api.NewSandbox] does.
type Spec struct {
	Name, Image, From string
	Manifest          *sandbox.Manifest
	Network
	Env, Metadata map[string]string
	Limits        api.Limits
	Timeout       time.Duration
	OnExpiry      string
	// Home is as in [sandbox.Config]. A fork has it too.
	Home string
	// Extra is kept, sealed, for whoever made the sandbox. A fork has it too.
	Extra json.RawMessage
	// Task is the id of the task that it is made for, which Config.Deleting is told. A fork has none.
	Task string
	Idempotency
}

// Network is a policy, with secrets that are the sandbox's own. Those hide the tenant's
// of the same name, and are bound to no domain.
type Network struct {
	Policy  egress.Policy
	Secrets map[string]string
	// Source is what the policy was translated from, if it was.
	Source json.RawMessage
}

// Idempotency makes a second request with the same Key return the first one's sandbox,
// for as long as that exists. Digest stands for the rest of the request.
type Idempotency struct{ Key, Digest string }

// CheckKey refuses a key that cannot be stored.
func (k Idempotency) CheckKey() error {
	if len(k.Key) > 200 || !keyForm.MatchString(k.Key) {
		return api.Invalid.Errorf("an idempotency key is up to 200 printable ASCII characters")
	}
	return nil
}

var (
	nameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	keyForm  = regexp.MustCompile(`^[ -~]*$`)
)

func checkName(name string) error {
	if len(name) > 64 || !nameForm.MatchString(name) || idForm.MatchString(name) {
		return api.Invalid.Errorf("%.80q cannot name a sandbox: use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit, and not in the form of an id", name)
	}
	return nil
}

func checkTimeout(d time.Duration) error {
	if d <= 0 || d > MaxTimeout {
		return api.Invalid.Errorf("the timeout must be above 0, and at most %.0f seconds", MaxTimeout.Seconds())
	}
	return nil
}

func size(m map[string]string) (n int) {
	for k, v := range m {
		n += len(k) + len(v)
	}
	return n
}

func (s *Spec) check() error {
	if s.Name != "" {
		if err := checkName(s.Name); err != nil {
			return err
		}
	}
	switch {
	case s.From != "" && checkSnapshot(s.From) != nil:
		return checkSnapshot(s.From)
	case s.CheckKey() != nil:
		return s.CheckKey()
	case size(s.Metadata) > maxMetadata:
		return api.Invalid.Errorf("the metadata is larger than %d bytes", maxMetadata)
	case size(s.Env) > maxEnv:
		return api.Invalid.Errorf("the environment is larger than %d bytes", maxEnv)
	}
	return checkTimeout(s.Timeout)
}

// within returns the limits to ask the back end for. Those that nobody has set stay
// zero, so that a machine which cannot enforce one says so and goes on.
func (f *Fleet) within(asked api.Limits) (api.Limits, error) {
	most := f.c.Limits
	for _, limit := range []struct {
		name        string
		asked, most float64
	}{
		{"memoryBytes", float64(asked.MemoryBytes), float64(cmp.Or(most.MemoryBytes, 4<<30))},
		{"cpus", asked.CPUs, cmp.Or(most.CPUs, 2)},
		{"processes", float64(asked.Processes), float64(cmp.Or(most.Processes, 1024))},
		{"diskBytes", float64(asked.DiskBytes), float64(cmp.Or(most.DiskBytes, 16<<30))},
		{"background", float64(asked.Background), maxBackground},
	} {
		if limit.asked > limit.most {
			return asked, api.Invalid.Errorf("the limit %s may be at most %.15g on this server", limit.name, limit.most)
		}
	}
	asked.MemoryBytes, asked.CPUs = cmp.Or(asked.MemoryBytes, most.MemoryBytes), cmp.Or(asked.CPUs, most.CPUs)
	asked.Processes, asked.DiskBytes = cmp.Or(asked.Processes, most.Processes), cmp.Or(asked.DiskBytes, most.DiskBytes)
	return asked, nil
}

// Create makes a sandbox, and returns once it runs.
func (f *Fleet) Create(ctx context.Context, by route.Caller, s Spec) (Info, error) {
	return f.once(ctx, by.Tenant, s.Idempotency, func() (Info, error) { return f.create(ctx, by, s) })
}

// Fork makes a sandbox with the files, environment, limits and network of another. It
// takes Name, Metadata, Timeout and Idempotency from s.
func (f *Fleet) Fork(ctx context.Context, by route.Caller, ref string, s Spec) (Info, error) {
	return f.once(ctx, by.Tenant, s.Idempotency, func() (Info, error) {
		var l *Live
		parent, err := f.with(ctx, by.Tenant, ref, func(e *entry) (err error) {
			if e.live.Load() == nil {
				err = f.wake(ctx, e)
			}
			l = e.live.Load()
			return err
		})
		if err != nil {
			return Info{}, err
		}
		snap, err := l.Checkpoint(ctx) // outside the turn, since it waits for writes
		if err != nil {
			return Info{}, f.Explain(err)
		}
		s.From = snap.ID
		d := parent.detail
		s.Env, s.Limits, s.Network, s.OnExpiry, s.Extra = d.Env, d.Asked, parent.Network(), d.OnExpiry, d.Extra
		s.Image, s.Home, s.Manifest, s.Timeout = d.Image, d.Home, nil, cmp.Or(s.Timeout, time.Duration(d.TimeoutMS)*time.Millisecond)
		return f.create(ctx, by, s)
	})
}

// once calls create unless the key has made a sandbox.
func (f *Fleet) once(ctx context.Context, tenant string, key Idempotency, create func() (Info, error)) (Info, error) {
	if key.Key == "" || key.CheckKey() != nil { // create refuses a bad one
		return create()
	}
	e, err := f.lock(ctx, tenant+" "+key.Key)
	if err != nil {
		return Info{}, err
	}
	defer f.unlock(e)
	for {
		switch made, err := f.query(ctx, "tenant = $1 AND idempotency_key = $2", tenant, key.Key); {
		case err != nil:
			return Info{}, err
		case len(made) > 0 && made[0].detail.Digest != key.Digest:
			return Info{}, api.Conflict.Errorf("that idempotency key was used for a different request")
		case len(made) > 0:
			return made[0], nil
		}
		if i, err := create(); !errors.Is(err, errKeyTaken) {
			return i, err
		}
	}
}

var errKeyTaken = errors.New("another server has used the idempotency key")

// admits returns an error if the tenant has no room for the sandbox.
func admits(ctx context.Context, c state.Conn, by route.Caller, s Spec) error {
	var all, named, keyed int
	err := c.Get(ctx, []any{&all, &named, &keyed}, `SELECT count(*), count(CASE WHEN name = $2 THEN 1 END),
		count(CASE WHEN idempotency_key = $3 THEN 1 END) FROM paddock_sandboxes WHERE tenant = $1`, by.Tenant, s.Name, s.Key)
	switch {
	case err != nil:
		return err
	case keyed > 0:
		return errKeyTaken
	case named > 0:
		return api.Conflict.Errorf("there is a sandbox named %s", s.Name)
	case all >= by.Quotas.Sandboxes:
		return api.Quota.Errorf("the tenant has %d sandboxes, which is its quota: delete one", by.Quotas.Sandboxes)
	}
	return nil
}

func (f *Fleet) create(ctx context.Context, by route.Caller, s Spec) (_ Info, err error) {
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	if err := s.check(); err != nil {
		return Info{}, err
	}
	if s.Policy.IsZero() { // or a snapshot's would apply
		s.Policy = egress.DenyAll()
	}
	image, err := f.chooseImage(ctx, by.Tenant, &s)
	if err != nil {
		return Info{}, err
	}
	i := Info{Tenant: by.Tenant, Sandbox: api.Sandbox{ID: state.NewID(10), Name: s.Name, State: api.Running}, detail: detail{
		Seed: newSeed(), Digest: s.Digest, Image: s.Image, Home: s.Home, Env: s.Env, Metadata: s.Metadata, Policy: s.Policy, Secrets: s.Secrets,
		TimeoutMS: s.Timeout.Milliseconds(), OnExpiry: cmp.Or(s.OnExpiry, api.ExpiryPause), Extra: s.Extra, Source: s.Source, Task: s.Task,
	}}
	if i.detail.Asked, err = f.within(s.Limits); err != nil {
		return Info{}, err
	}
	if err := admits(ctx, f.state.Conn, by, s); err != nil {
		return Info{}, err
	}
	e, err := f.lock(ctx, i.ID)
	if err != nil {
		return Info{}, err
	}
	defer f.unlock(e)
	if s.Manifest != nil { // It reaches the network, whether or not a sandbox comes of it.
		if err := f.c.Audit.Record(by, "sandbox.manifest", i.ID, map[string]any{"setup": setupOf(s.Manifest)}); err != nil {
			return Info{}, err
		}
	}
	// The row comes last, so that one durable write is enough.
	if err := os.WriteFile(f.unfinished(i.StoreName()), nil, 0o600); err != nil {
		return Info{}, err
	}
	defer os.Remove(f.unfinished(i.StoreName()))
	l, err := f.start(ctx, &i, sandbox.Config{Image: image, From: s.From, Manifest: s.Manifest})
	if err != nil {
		return Info{}, err
	}
	i.Created, i.Expires, i.detail.From = after(0), after(s.Timeout), l.Restored().Snapshot
	i.show()
	if err = f.c.Audit.Record(by, "sandbox.create", i.ID, map[string]any{"name": i.Name, "from": i.From, "policy": s.Policy.Redacted()}); err == nil {
		err = f.insert(ctx, by, i, s)
	}
	if err != nil {
		f.logged("remove a sandbox", i.ID, l.Destroy(context.WithoutCancel(ctx)))
		f.unreserve(i.Tenant)
		return Info{}, err
	}
	e.row.Store(&i)
	f.adopt(e, l)
	return i, nil
}

// setupOf describes a manifest's setups, without the values of their policies' headers.
func setupOf(m *sandbox.Manifest) (all []any) {
	for _, setup := range (*manifest.Manifest)(m).Setup() {
		all = append(all, map[string]any{"commands": setup.Commands, "policy": setup.Policy.Redacted()})
	}
	return all
}

func newSeed() []byte {
	seed := make([]byte, 32)
	rand.Read(seed)
	return seed
}

func (f *Fleet) insert(ctx context.Context, by route.Caller, i Info, s Spec) error {
	sealed, err := f.state.Seal(i.detail, i.purpose())
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // so that an error means that there is no row
	return f.state.Exclusive(ctx, func(tx state.Conn) error {
		if err := admits(ctx, tx, by, s); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `INSERT INTO paddock_sandboxes (id, tenant, name, idempotency_key, created, state, expires, detail, owner)
			VALUES ($1, $2, nullif($3, ''), nullif($4, ''), $5, $6, $7, $8, $9)`,
			i.ID, i.Tenant, i.Name, s.Key, i.Created.UnixMilli(), string(i.State), i.expiresMS(), sealed, f.c.Replica.ID)
		return err
	})
}
