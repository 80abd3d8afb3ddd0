package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	// claimTime is how long a guest waits for its host, beyond any time in the pool.
	claimTime = 2 * time.Minute
	// attachTime is how long a running container may take to answer.
	attachTime = 30 * time.Second
	// eventsDelay spares the API server a second watch for each pod that starts at once.
	eventsDelay = 3 * time.Second
)

// launch returns a new pod with its channel ready, which can be held for that long. The
// caller holds b.work. The pod is removed when its life ends.
func (b *Backend) launch(ctx context.Context, k kind, hold time.Duration, progress func(sandbox.Progress)) (*pod, error) {
	p, key := newPod(b.life, b.api), container.NewKey()
	ctx, cancel := context.WithTimeoutCause(ctx, b.config.startTime(), errSlow)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(p.life, func() { stop(context.Cause(p.life)) })()

	progress(sandbox.Progress{Step: "starting " + p.String()})
	err := p.create(ctx, b.config.podFor(p.name, k, key, hold+claimTime))
	if err == nil {
		err = p.await(ctx, b.config, progress)
	}
	if err == nil {
		err = p.attach(ctx, k, key)
	}
	if err != nil {
		_ = p.remove() // what is left is swept
		return nil, fmt.Errorf("start %s: %w", p, err)
	}
	b.work.Go(func() {
		<-p.life.Done()
		_ = p.conn.Close()
		if err := p.remove(); err != nil && b.life.Err() != nil {
			b.leftover.CompareAndSwap(nil, &err)
		}
	})
	return p, nil
}

var (
	errSlow    = errors.New("it did not start in time")
	errNoGuest = errors.New("the guest cannot be reached")
)

type event struct{ Reason, Message string }

// await returns when the sandbox's container runs, or as soon as it is known why it will not.
func (p *pod) await(ctx context.Context, c Config, progress func(sandbox.Progress)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := p.events(ctx)
	var (
		last     = "no node has reported on it"
		unmade   error // why the node has not made the pod's network, runtime or volumes
		made     bool
		patience <-chan time.Time
	)
	for {
		state := p.state.Load()
		if state.running() {
			return nil
		}
		if err := state.stuck(); err != nil {
			return err
		}
		obstacle := unmade
		if why, ok := state.condition("PodScheduled", "False"); ok {
			obstacle = fmt.Errorf("it cannot be scheduled: %s", cmp.Or(why.Message, why.Reason))
		}
		if obstacle == nil {
			patience = nil
		} else if patience == nil {
			patience = time.After(c.ScheduleTimeout)
		}
		select {
		case <-p.changed:
		case e := <-events:
			last = e.Message
			switch e.Reason {
			case "FailedCreatePodSandBox", "FailedMount", "NetworkNotReady":
				if !made {
					unmade = fmt.Errorf("its node cannot set it up: %s", e.Message)
				}
			case "Pulling":
				progress(sandbox.Progress{Step: e.Message})
				fallthrough
			case "Pulled", "Created", "Started":
				made, unmade = true, nil
			}
		case <-patience:
			return fmt.Errorf("%w (the schedule timeout is %v)", obstacle, c.ScheduleTimeout)
		case <-p.life.Done():
			return context.Cause(p.life)
		case <-ctx.Done():
			if err := context.Cause(ctx); !errors.Is(err, errSlow) {
				return err
			}
			return fmt.Errorf("it did not start within %v: %w", c.startTime(), cmp.Or(obstacle, errors.New(last)))
		}
	}
}

// events gives the pod's, since some failures are in no status. An error is the last one.
func (p *pod) events(ctx context.Context) <-chan event {
	events := make(chan event)
	give := func(e *event, _ bool) {
		select {
		case events <- *e:
		case <-ctx.Done():
		}
	}
	go func() {
		for sleep(ctx, eventsDelay) {
			if err := watch(ctx, p.api, "events", "involvedObject.name="+p.name, "", give); denied(err) {
				give(&event{Message: err.Error()}, false)
				return
			}
		}
	}()
	return events
}

// attach sets p.conn. The guest may not be listening yet.
func (p *pod) attach(ctx context.Context, k kind, key container.Key) error {
	limited, cancel := context.WithTimeout(ctx, attachTime)
	defer cancel()
	dial := p.api.forward
	if k.relayed() {
		dial = p.api.relay
	}
	var last error
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		raw, err := dial(limited, p.name)
		if err == nil {
			if p.conn, err = container.Authenticate(limited, raw, key); err == nil {
				return nil
			}
		}
		if last == nil || limited.Err() == nil {
			last = err
		}
		if denied(err) || !sleep(limited, delay) {
			if err := context.Cause(ctx); err != nil && !errors.Is(err, errSlow) {
				return err
			}
			return fmt.Errorf("%w: %w", errNoGuest, last)
		}
	}
}
