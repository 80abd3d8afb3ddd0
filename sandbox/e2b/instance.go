package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// instance is no [sandbox.Pauser]. A sandbox that E2B has paused never expires, so it would
// outlive this process, and what its commands write before their streams are back is lost.
type instance struct {
	backend *Backend
	// remote is what the API said at the creation, and daemon is its address.
	remote e2bwire.Sandbox
	daemon string

	limits     sandbox.Limits
	unenforced []sandbox.Unenforced

	life context.Context
	end  context.CancelCauseFunc
	// kill ends it at the provider, once.
	kill func() error

	enforcing sync.Mutex
	reach     reach
}

var (
	errClosed = errors.New("the sandbox was closed")
	errGone   = errors.New("the sandbox no longer runs on E2B: it was killed or paused there, or reached the longest life that the plan allows")
)

func (i *instance) setLimits(spec sandbox.Spec) error {
	const reason = "E2B's API cannot set it, so a sandbox has what its template gives"
	for _, l := range []struct {
		limit sandbox.Limit
		asked bool
	}{
		{sandbox.LimitMemory, spec.Asked.Memory != 0}, {sandbox.LimitCPUs, spec.Asked.CPUs != 0},
		{sandbox.LimitProcesses, spec.Asked.Processes != 0}, {sandbox.LimitDisk, spec.Asked.Disk != 0},
	} {
		if l.asked {
			return unsupported("the %s limit cannot be enforced: %s", l.limit, reason)
		}
		i.unenforced = append(i.unenforced, sandbox.Unenforced{Limit: l.limit, Reason: reason})
	}
	i.limits = spec.Limits
	i.limits.Memory, i.limits.CPUs, i.limits.Processes, i.limits.Disk = 0, 0, 0, 0
	return nil
}

func (i *instance) Limits() (sandbox.Limits, []sandbox.Unenforced) { return i.limits, i.unenforced }

func (i *instance) lease() *int { return new(int(i.backend.config.Lease / time.Second)) }

// create leaves a sandbox whose id does not arrive to run out its lease.
func (i *instance) create(ctx context.Context, spec sandbox.Spec) error {
	in := e2bwire.NewSandbox{
		TemplateID: cmp.Or(spec.Image, i.backend.config.Template), Timeout: i.lease(), Secure: new(true),
		Metadata: map[string]string{"paddock": spec.ID}, Network: i.reach.network(),
	}
	in.Network.AllowPublicTraffic = new(false) // Or its ports would be a way out for whoever knows its id.
	if err := i.backend.client.control(ctx, http.MethodPost, "/sandboxes", in, &i.remote, i.reach.secrets...); err != nil {
		return fmt.Errorf("create a sandbox from the template %q: %w", in.TemplateID, err)
	}
	if id := i.remote.SandboxID; id == "" || len(id) > 128 || strings.Trim(strings.ToLower(id), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return fmt.Errorf("E2B gave the sandbox the id %.100q, which is none", id)
	}
	i.life, i.end = context.WithCancelCause(context.Background())
	i.kill = sync.OnceValue(func() error {
		defer i.backend.forget(i)
		ctx, cancel := context.WithTimeout(context.Background(), min(i.backend.config.Lease, 30*time.Second))
		defer cancel()
		if err := i.control(ctx, http.MethodDelete, "", nil, nil); err != nil && !hasStatus(err, http.StatusNotFound) {
			return fmt.Errorf("kill the sandbox, which is left to expire within %v: %w", i.backend.config.Lease, err)
		}
		return nil
	})
	go i.renew()
	return nil
}

func (i *instance) control(ctx context.Context, method, path string, in, out any, secrets ...string) error {
	return i.backend.client.control(ctx, method, "/sandboxes/"+i.remote.SandboxID+path, in, out, secrets...)
}

// prepareScript makes the workspace, and checks for what the other scripts need.
const prepareScript = `
for tool in env setsid nice find realpath; do type -P $tool >/dev/null || fail "it has no $tool"; done
find / -maxdepth 0 -printf '' || fail "its find is not GNU's"
(ulimit -x 7 && [[ $(</proc/self/limits) == *'Max file locks            7 '* ]]) || fail "its kernel does not show limits in /proc"
mkdir -p /workspace /var/tmp || exit
[[ -z $(find /workspace/ -mindepth 1 -print -quit) ]] || fail "its /workspace is not empty"
[[ -z $1 || ! -L $1 && $1 -ef /workspace ]] || exit 64`

// prepare runs nothing until the firewall is known to stand.
func (i *instance) prepare(ctx context.Context, spec sandbox.Spec) (err error) {
	if i.remote.AccessToken == "" {
		return unsupported("E2B gave the sandbox no access token, so anyone could use it")
	} else if i.daemon, err = i.backend.client.daemonURL(i.remote); err != nil {
		return err
	} else if err = i.confirm(ctx, i.reach.network()); err != nil {
		return err
	}
	_, err = i.run(ctx, prepareScript, spec.Home)
	if failed, ok := errors.AsType[*scriptError](err); ok && failed.status == 64 {
		return unsupported("on E2B the workspace cannot also be at %s", spec.Home)
	} else if ok {
		return fmt.Errorf("the template cannot be used: %w", err)
	}
	return err
}

// confirm reads the firewall back, since a server may ignore what it does not know.
func (i *instance) confirm(ctx context.Context, want e2bwire.Network) error {
	var got e2bwire.Detail
	if err := i.control(ctx, http.MethodGet, "", nil, &got); err != nil {
		return fmt.Errorf("read the sandbox's firewall back: %w", err)
	}
	same := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	n := got.Network
	if !same(n.AllowOut, want.AllowOut) || !same(n.DenyOut, want.DenyOut) || len(n.Rules) != len(want.Rules) {
		return errors.New("the server does not show the network rules that it was given, so it may not enforce them")
	} else if n.AllowPublicTraffic == nil || *n.AllowPublicTraffic {
		return errors.New("the server does not show that the sandbox's ports are closed to the public")
	}
	return nil
}

func (i *instance) Enforce(ctx context.Context, c egress.Config) error {
	accepted := i.backend.config.Accept
	next, err := translate(c, accepted)
	if err != nil {
		return err
	}
	i.enforcing.Lock()
	defer i.enforcing.Unlock()
	if !next.includes(i.reach) {
		if err := accept(accepted, GapConnections); err != nil {
			return err
		}
	}
	// After a failure either may be in force.
	i.reach = i.reach.union(next)
	err = i.control(ctx, http.MethodPut, "/network", e2bwire.NetworkUpdate{Network: next.network()}, nil, next.secrets...)
	if err == nil {
		err = i.confirm(ctx, next.network())
	}
	if err != nil {
		return fmt.Errorf("change the sandbox's firewall: %w", i.explain(ctx, err))
	}
	i.reach = next
	return nil
}

// renew keeps the sandbox from expiring, and ends it once it must have.
func (i *instance) renew() {
	lease := i.backend.config.Lease
	for renewed, ticks := time.Now(), time.Tick(lease/4); ; {
		select {
		case <-i.life.Done():
			return
		case <-ticks:
		}
		ctx, cancel := context.WithTimeout(i.life, lease/2)
		err := i.control(ctx, http.MethodPost, "/timeout", e2bwire.Timeout{Timeout: i.lease()}, nil)
		cancel()
		switch {
		case err == nil:
			renewed = time.Now()
		case hasStatus(err, http.StatusNotFound):
			i.end(errGone)
		case time.Since(renewed) > lease:
			i.end(fmt.Errorf("the sandbox's lease of %v could not be renewed: %w", lease, err))
		}
	}
}

// explain finds out whether a call failed because the sandbox has ended, and closes Done if so.
func (i *instance) explain(ctx context.Context, err error) error {
	r, refused := errors.AsType[*refusal](err)
	if err == nil || refused && r.code != "" && r.code != e2bwire.Unavailable {
		return err
	}
	if ctx.Err() == nil && i.life.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		var d e2bwire.Detail
		if asked := i.control(ctx, http.MethodGet, "", nil, &d); hasStatus(asked, http.StatusNotFound) || d.State == "paused" {
			i.end(errGone)
		}
	}
	return cmp.Or(context.Cause(i.life), context.Cause(ctx), err)
}

func (i *instance) Done() <-chan struct{} { return i.life.Done() }

func (i *instance) Close() error {
	if i.end(errClosed); errors.Is(context.Cause(i.life), errClosed) {
		return i.kill()
	}
	return errors.Join(context.Cause(i.life), i.kill())
}
