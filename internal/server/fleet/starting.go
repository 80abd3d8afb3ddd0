package fleet

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// maxStart bounds a start, with all that its manifest fetches and sets up.
const maxStart = time.Hour

// errNewSecrets ends a start that may be using the old ones. It is then made again.
var errNewSecrets = api.Conflict.Errorf("the tenant's secrets kept changing while the sandbox was starting")

// starting is a start in progress. It may take long, and its setup has a firewall of its own.
type starting struct {
	tenant, id  string
	usesSecrets bool
	cancel      context.CancelCauseFunc
	done        chan struct{}
}

// start opens a sandbox as i describes it, and notes in i how that went. The caller
// adopts it, or else closes it and gives up its reservation.
func (f *Fleet) start(ctx context.Context, i *Info, c sandbox.Config) (l *Live, err error) {
	if err := f.reserve(ctx, i.Tenant); err != nil {
		return nil, err
	}
	// A manifest that is kept with a sandbox or a snapshot is not known here.
	usesSecrets := c.Existing || c.From != "" || c.Manifest != nil && strings.Contains(c.Manifest.String(), "${secret:")
	for range 3 {
		err = f.interruptibly(ctx, *i, usesSecrets, func(ctx context.Context) (err error) {
			l, err = f.open(ctx, i, c)
			return err
		})
		if !errors.Is(err, errNewSecrets) {
			break
		}
	}
	if err != nil {
		f.unreserve(i.Tenant)
	}
	return l, err
}

// interruptibly does work that [Fleet.interrupt] and the fleet's end can cut short.
func (f *Fleet) interruptibly(ctx context.Context, i Info, usesSecrets bool, work func(context.Context) error) error {
	ctx, stop := context.WithTimeoutCause(ctx, maxStart, api.Limit.Errorf("the sandbox did not start within %v", maxStart))
	defer stop()
	s := &starting{tenant: i.Tenant, id: i.ID, usesSecrets: usesSecrets, done: make(chan struct{})}
	ctx, s.cancel = context.WithCancelCause(ctx)
	defer context.AfterFunc(f.life, func() { s.cancel(context.Cause(f.life)) })()
	f.starts.Store(s, nil)
	defer f.starts.Delete(s)
	defer close(s.done)
	err := work(ctx)
	if cause := context.Cause(ctx); err != nil && cause != nil {
		return cause
	}
	return err
}

// interrupt ends the starts that match, and waits for them.
func (f *Fleet) interrupt(cause error, matches func(*starting) bool) {
	var ended []*starting
	for key := range f.starts.Range {
		if s := key.(*starting); matches(s) {
			s.cancel(cause)
			ended = append(ended, s)
		}
	}
	for _, s := range ended {
		<-s.done
	}
}

// interruptStart keeps a start from holding up what takes a sandbox's rights away.
func (f *Fleet) interruptStart(ctx context.Context, tenant, ref, by string) {
	if i, err := f.Get(ctx, tenant, ref); err == nil {
		f.interrupt(api.Conflict.Errorf("%s came while the sandbox was starting or pausing", by), func(s *starting) bool { return s.id == i.ID })
	}
}
