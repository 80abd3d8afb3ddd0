package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/internal/statedir"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	// lease is how long a sandbox without a name outlives a client that has died.
	lease = 3 * time.Minute
	// namedLease is how long one with a name then runs on before it pauses.
	namedLease = 30 * time.Minute
	// maxManifestFiles keeps a manifest's local files, as base64, within a request.
	maxManifestFiles = 5 << 20
	// manifestNote is the metadata that holds the digest of a sandbox's manifest.
	manifestNote = "paddock.manifest.v1"
	// fromNote holds what --from said.
	fromNote = "paddock.from.v1"
)

// wanted is the sandbox that the flags of exec describe.
type wanted struct {
	*placeOptions
	policy    string
	manifests *manifestOptions
	snapshots *snapshotOptions
}

// read returns what the flags alone say, and the manifest whose files are yet to be read.
func (w wanted) read(ctx context.Context) (spec api.NewSandbox, m *sandbox.Manifest, err error) {
	spec = api.NewSandbox{Name: w.name, Image: w.image, Metadata: map[string]string{}, Limits: api.Limits{
		MemoryBytes: w.limits.Memory, CPUs: w.limits.CPUs, Processes: w.limits.Processes, DiskBytes: w.limits.Disk,
	}}
	if w.name == "" {
		spec.TimeoutSeconds, spec.OnExpiry = int(lease.Seconds()), api.ExpiryDelete
	}
	if w.policy != "" {
		policy, err := readPolicy(ctx, w.policy)
		if err == nil {
			spec.Policy, err = json.Marshal(policy)
		}
		if err != nil {
			return spec, nil, fmt.Errorf("--policy: %w", err)
		}
	}
	if m, err = w.manifests.load(); m != nil {
		spec.Metadata[manifestNote] = fmt.Sprintf("%x", sha256.Sum256([]byte(m.String())))
	}
	if w.snapshots.from != "" {
		spec.Metadata[fromNote] = w.snapshots.from
	}
	return spec, m, cmp.Or(err, w.snapshots.check())
}

// open finds or makes the sandbox.
func (r remote) open(ctx context.Context, w wanted) (api.Sandbox, error) {
	spec, m, err := w.read(ctx)
	if err != nil {
		return api.Sandbox{}, err
	}
	if w.name != "" {
		if sb, err := r.reuse(ctx, spec); !client.Is(err, api.NotFound) {
			return sb, err
		}
	}
	if m != nil {
		if spec.Manifest, spec.Env, err = portable(ctx, m); err != nil {
			return api.Sandbox{}, fmt.Errorf("--manifest: %w", err)
		}
	}
	if w.snapshots.from != "" {
		if spec.From, err = r.snapshotID(ctx, w.snapshots.from, true); err != nil {
			return api.Sandbox{}, err
		}
	}
	sb, err := r.CreateSandbox(ctx, spec)
	if w.name != "" && client.Is(err, api.Conflict) { // another call may have made it meanwhile
		if sb, again := r.reuse(ctx, spec); !client.Is(again, api.NotFound) {
			return sb, again
		}
	}
	return sb, err
}

func portable(ctx context.Context, m *sandbox.Manifest) (api.JSON, map[string]string, error) {
	options := manifest.Options{Access: manifest.Access{Paths: true, Credentials: true, Env: os.LookupEnv}}
	if state, err := statedir.Default(); err == nil { // without one, there is nothing to hide
		options.Hidden = []string{state}
	}
	text, env, err := (*manifest.Manifest)(m).Portable(ctx, options, maxManifestFiles)
	if errors.Is(err, manifest.ErrLimit) {
		err = fmt.Errorf("%w. For more, use --copy, or --from with 'paddock snapshot import'", err)
	}
	return text, env, err
}

// reuse returns the sandbox with the spec's name, if nothing in the spec is at odds
// with it, and gives it the spec's policy.
func (r remote) reuse(ctx context.Context, spec api.NewSandbox) (api.Sandbox, error) {
	sb, err := r.Sandbox(spec.Name).Get(ctx)
	if err != nil {
		return sb, err
	}
	asked, from := spec.Limits, spec.Metadata[fromNote]
	for _, c := range []struct {
		flag    string
		differs bool
	}{
		{"image", differs(spec.Image, cmp.Or(sb.Image, "default"))},
		{"manifest", differs(spec.Metadata[manifestNote], sb.Metadata[manifestNote])},
		{"from", differs(from, sb.Metadata[fromNote]) && (len(from) < minIDPrefix || !strings.HasPrefix(sb.From, from))},
		{"memory", differs(asked.MemoryBytes, sb.Limits.MemoryBytes)},
		{"cpus", differs(asked.CPUs, sb.Limits.CPUs)},
		{"processes", differs(asked.Processes, sb.Limits.Processes)},
		{"disk", differs(asked.DiskBytes, sb.Limits.DiskBytes)},
	} {
		if c.differs {
			return sb, fmt.Errorf("sandbox %s was made with another --%s: leave that out, use another name, or remove the sandbox first", spec.Name, c.flag)
		}
	}
	if spec.Policy != nil {
		err = r.Sandbox(sb.ID).SetPolicy(ctx, spec.Policy)
	}
	return sb, err
}

func differs[T comparable](asked, has T) bool { return cmp.Or(asked, has) != has }

func reportNotices(sb api.Sandbox, quiet bool) {
	for _, notice := range sb.Notices {
		if !quiet || !strings.Contains(notice, "cannot enforce") {
			warn("%s", notice)
		}
	}
}

// hold keeps a sandbox from expiring until release is called, which deletes one without a name.
func (r remote) hold(ctx context.Context, sb api.Sandbox) (release func() error) {
	handle, term := r.Sandbox(sb.ID), namedLease
	if sb.Name == "" {
		term = lease
	}
	holding, stop := context.WithCancel(context.WithoutCancel(ctx))
	// A failure shows in the command. A later deadline, which is someone's choice, stays.
	renew := func(sb api.Sandbox) {
		if time.Until(sb.Expires) < lease*2/3 {
			_ = handle.Renew(holding, int(term.Seconds()))
		}
	}
	renew(sb)
	go func() {
		for tick := time.Tick(lease / 6); ; {
			select {
			case <-holding.Done():
				return
			case <-tick:
				if now, err := handle.Get(holding); err == nil && now.State == api.Running {
					renew(now)
				}
			}
		}
	}()
	return func() error {
		if stop(); sb.Name != "" {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if err := handle.Delete(ctx); !client.Is(err, api.NotFound) {
			return err
		}
		return nil
	}
}
