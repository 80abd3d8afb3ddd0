package fleet

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// forever stands for the sandbox's own idle and lifetime limits, since the fleet keeps its time.
const forever = 5 * 365 * 24 * time.Hour

// Use returns a tenant's sandbox, running. It wakes one that is paused or stopped.
func (f *Fleet) Use(ctx context.Context, tenant, ref string) (l *Live, err error) {
	i, err := f.Get(ctx, tenant, ref)
	if err != nil {
		return nil, err
	}
	if l := f.liveByID(i.ID); l != nil && l.Err() == nil && !l.frozen.Load() && !l.restarted() && i.State == api.Running {
		return l, f.c.Replica.Check()
	}
	_, err = f.with(ctx, tenant, i.ID, func(e *entry) error {
		err := f.wake(ctx, e)
		l = e.live.Load()
		return err
	})
	return l, err
}

// wake needs the entry's turn. A sandbox that was at rest gets its timeout anew.
func (f *Fleet) wake(ctx context.Context, e *entry) error {
	l := e.live.Load()
	if l == nil {
		return f.restart(ctx, e, sandbox.Config{})
	} else if e.info().State == api.Running && !l.frozen.Load() {
		return nil
	} else if err := f.save(e, (*Info).run); err != nil { // first, so that nothing runs without a deadline
		return err
	}
	err := f.interruptibly(context.WithoutCancel(ctx), e.info(), false, l.Resume)
	if l.frozen.Store(err != nil); err != nil {
		return f.Explain(err)
	}
	return f.countRestarts(e, l)
}

func (i *Info) run() {
	if i.State = api.Running; i.Expires.IsZero() {
		i.Expires = after(time.Duration(i.detail.TimeoutMS) * time.Millisecond)
	}
}

// restart opens a sandbox that has no processes.
func (f *Fleet) restart(ctx context.Context, e *entry, c sandbox.Config) error {
	i := e.info()
	c.Existing = true
	l, err := f.start(ctx, &i, c)
	if err != nil {
		return err
	}
	i.run()
	if err := f.save(e, func(row *Info) { *row = i }); err != nil {
		f.logged("stop a sandbox", i.ID, l.Close())
		f.unreserve(i.Tenant)
		return err
	}
	f.adopt(e, l)
	return nil
}

func (f *Fleet) open(ctx context.Context, i *Info, c sandbox.Config) (_ *Live, err error) {
	d := &i.detail
	l := &Live{secretsVersion: f.secretsVersion.Load()}
	c.Name, c.Env, c.Home = i.StoreName(), d.Env, d.Home
	c.Limits = sandbox.Limits{
		Memory: d.Asked.MemoryBytes, CPUs: d.Asked.CPUs, Processes: d.Asked.Processes, Disk: d.Asked.DiskBytes, Background: d.Asked.Background,
		Idle: forever, Lifetime: forever,
	}
	if f.c.EachStep {
		c.Snapshots.When = sandbox.SnapshotEachStep
	}
	if c.Snapshots.Store, err = f.Store(i.Tenant); err != nil {
		return nil, err
	}
	if c.Egress, err = f.egress(ctx, *i, i.Network()); err != nil {
		return nil, err
	}
	c.Fetch = fetchConfig(c.Egress)
	if err := enforceable(c.Egress); err != nil {
		if !c.Existing {
			return nil, err
		}
		c.Egress.Policy = egress.DenyAll() // a secret has gone, and its files are still wanted
	}
	if l.Sandbox, err = sandbox.Open(ctx, f.c.Backend, c); err != nil {
		return nil, f.Explain(err)
	}
	held := l.Limits()
	d.Limits = api.Limits{MemoryBytes: held.Memory, CPUs: held.CPUs, Processes: held.Processes, DiskBytes: held.Disk, Background: held.Background}
	d.Generation, d.Notices = d.Generation+1, notices(l.Sandbox)
	return l, nil
}

func unenforced(sb *sandbox.Sandbox) (all []string) {
	for _, limit := range sb.Unenforced() {
		all = append(all, fmt.Sprintf("the server cannot enforce the %s limit", limit.Limit))
	}
	return all
}

func notices(sb *sandbox.Sandbox) []string {
	all, r := unenforced(sb), sb.Restored()
	if r.Rebuilt {
		all = append(all, "it was rebuilt from snapshot "+r.Snapshot+": whatever changed after that is lost")
	}
	if r.OtherBase {
		all = append(all, "the snapshot was taken on another base, so the packages that were installed are missing")
	}
	if r.OtherImage != "" {
		all = append(all, "the snapshot's image is for another back end, so it runs on the default")
	}
	if len(r.Withheld) > 0 {
		all = append(all, fmt.Sprintf("these were not stored, and are missing: %.1000s", strings.Join(r.Withheld, ", ")))
	}
	return all
}

// adopt makes l the entry's sandbox, until it ends for any reason.
func (f *Fleet) adopt(e *entry, l *Live) {
	l.entry = e
	e.live.Store(l)
	if l.secretsVersion != f.secretsVersion.Load() {
		f.logged("give a sandbox its secrets", e.key, f.refresh(f.life, l))
	}
	go func() {
		<-l.Done()
		e, _ := f.lock(context.Background(), e.key)
		defer f.unlock(e)
		if e.live.Load() == l {
			f.c.Logger.Warn("a sandbox ended", "sandbox", e.key, "error", l.Err())
			f.logged("keep a sandbox running", e.key, f.stop(e))
		}
	}()
}

// stop ends a sandbox's processes and saves its files. It needs the entry's turn.
func (f *Fleet) stop(e *entry) error {
	l := e.live.Load()
	if l == nil {
		return nil
	}
	closed := l.Close()
	err := f.save(e, func(i *Info) { i.State = api.Stopped })
	f.drop(e)
	return cmp.Or(err, f.Explain(closed))
}

func (f *Fleet) drop(e *entry) {
	e.network.Lock()
	defer e.network.Unlock()
	e.live.Store(nil)
	f.unreserve(e.info().Tenant)
}
