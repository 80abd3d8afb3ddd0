package kubernetes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// pod is one that this process made, and watches until it has ended.
type pod struct {
	api  *api
	name string
	// life ends when the pod does, or is given up. Its cause says why.
	life context.Context
	end  context.CancelCauseFunc
	// remove ends and deletes it, once.
	remove func() error

	state   atomic.Pointer[podState]
	changed chan struct{}
	// conn is the authenticated channel, set before the pod is handed on.
	conn io.ReadWriteCloser
}

var errRemoved = errors.New("the pod was given up")

// newPod returns one that is yet to be created, and that lives no longer than ctx.
func newPod(ctx context.Context, a *api) *pod {
	p := &pod{api: a, name: podPrefix + strings.ToLower(rand.Text()), changed: make(chan struct{}, 1)}
	p.life, p.end = context.WithCancelCause(ctx)
	p.remove = sync.OnceValue(func() error {
		p.end(errRemoved)
		if p.state.Load() == nil {
			return nil
		}
		return a.deletePod(context.Background(), p.name)
	})
	return p
}

// create makes the pod and begins to follow it.
func (p *pod) create(ctx context.Context, body object) error {
	state := new(podState)
	_, err := p.api.call(ctx, http.MethodPost, "pods", nil, body, state)
	if r, ok := errors.AsType[*refusal](err); ok && r.Code < http.StatusInternalServerError {
		return fmt.Errorf("the cluster refused the pod: %w", err)
	}
	p.state.Store(state) // after any other error it may exist
	if err == nil {
		go p.follow(state.Metadata.ResourceVersion)
	}
	return err
}

// follow watches the pod for its life. A watch lasts only so long, and may miss changes in between.
func (p *pod) follow(version string) {
	err := p.watchFrom(version)
	for delay := 100 * time.Millisecond; p.life.Err() == nil; delay = min(2*delay, 5*time.Second) {
		// A running pod's channel is the truth, and it can do without the reasons.
		if denied(err) && !p.state.Load().running() {
			p.end(fmt.Errorf("watch the pod: %w", err))
		}
		if !sleep(p.life, delay) {
			return
		}
		state := new(podState)
		switch _, err = p.api.call(p.life, http.MethodGet, "pods/"+p.name, nil, nil, state); {
		case hasCode(err, http.StatusNotFound):
			p.see(state, true)
		case err == nil:
			p.see(state, false)
			err = p.watchFrom("") // the version of a pod at rest may be too old to watch from
		}
	}
}

func (p *pod) watchFrom(version string) error {
	return watch(p.life, p.api, "pods", "metadata.name="+p.name, version, p.see)
}

func (p *pod) see(state *podState, gone bool) {
	state.gone = gone
	p.state.Store(state)
	if why := state.ending(); why != nil {
		p.end(why)
	}
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// explainTime is how long a node is given to report why a channel broke.
const explainTime = 15 * time.Second

// explain says why the pod's channel broke.
func (p *pod) explain() error {
	select {
	case <-p.life.Done():
		return context.Cause(p.life)
	case <-time.After(explainTime):
		return errHungUp
	}
}

func (p *pod) String() string { return "pod " + p.api.namespace + "/" + p.name }
