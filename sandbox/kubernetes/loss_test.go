//go:build linux

package kubernetes

import (
	"errors"
	"net/http"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestPauseIsNoPod(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	sb := open(t, s.backend(Config{}), sandbox.Config{})
	sh(t, sb, "echo kept >f; touch /tmp/lost")
	first := s.onlyPod()
	must(t, sb.Pause(t.Context()))
	s.awaitNoPods()
	must(t, sb.Resume(t.Context()))
	equal(t, "the pod is new", s.onlyPod() != first, true)
	equal(t, "the files", sh(t, sb, "cat f; test -e /tmp/lost || echo gone"), "kept\ngone")
}

func TestLostPodIsRebuilt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose func(s *space, sb *sandbox.Sandbox)
		want []string
	}{
		"Deleted": {
			func(s *space, _ *sandbox.Sandbox) { must(s.t, s.admin.deletePod(s.t.Context(), s.onlyPod())) },
			[]string{"the pod was deleted"},
		},
		"Drained": {
			func(s *space, _ *sandbox.Sandbox) {
				pod := s.onlyPod()
				s.post("pods/"+pod+"/eviction", object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": pod}})
			},
			[]string{"the pod was evicted", "Eviction API"},
		},
		"OverItsDisk": {
			func(s *space, sb *sandbox.Sandbox) {
				_, err := sb.Start(s.t.Context(), sandbox.Shell("head -c 9000000 /dev/zero >large"))
				must(s.t, err)
			},
			[]string{"the pod was evicted", `"workspace" exceeds the limit`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t)
			sb := open(t, s.backend(Config{}), sandbox.Config{Limits: sandbox.Limits{Disk: 8 << 20}})
			sh(t, sb, "touch saved")
			snap, err := sb.Snapshot(t.Context())
			must(t, err)
			sh(t, sb, "touch unsaved")
			first := s.onlyPod()

			c.lose(s, sb)
			s.eventually("the loss is noticed", func() bool { return sb.Restarts() == 1 })
			_, err = sb.Run(t.Context(), sandbox.Shell("true"))
			failsSaying(t, err, append(c.want, first)...)
			if lost, ok := errors.AsType[*sandbox.LostError](err); !ok || lost.Snapshot != snap.ID {
				t.Errorf("got %#v, want the loss of all since %s", err, snap.ID)
			}
			equal(t, "the files", sh(t, sb, "ls"), "saved")
			equal(t, "the pod is new", s.onlyPod() != first, true)
		})
	}
}

// The pod is sound, but it cannot be claimed twice.
func TestBrokenChannel(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b := s.backend(Config{Warm: 1})
	s.warm(b)
	b.pool.mu.Lock()
	p := b.pool.shelves[0].ready[0].pod
	b.pool.mu.Unlock()
	sb := open(t, b, sandbox.Config{})
	must(t, p.conn.Close())
	_, err := sb.Run(t.Context(), sandbox.Shell("true"))
	failsSaying(t, err, errHungUp.Error(), p.name)
	equal(t, "the output", sh(t, sb, "echo again"), "again")
}

// watchCutter ends each watch before it has told anything.
type watchCutter struct{ next http.RoundTripper }

func (c watchCutter) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := c.next.RoundTrip(r)
	if err == nil && r.URL.Query().Has("watch") {
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, err
}

func TestChangesBetweenWatchesAreSeen(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b := s.backend(Config{NodeSelector: nowhere})
	b.api.client.Transport = watchCutter{b.api.client.Transport}
	p, err := rawPod(t, b, container.NewKey(), func(object) {})
	must(t, err)
	s.eventually("the scheduler's verdict is seen", func() bool { _, ok := p.state.Load().condition("PodScheduled", "False"); return ok })
	must(t, s.admin.deletePod(t.Context(), p.name))
	s.eventually("the deletion is seen", func() bool { return p.life.Err() != nil })
	failsSaying(t, p.explain(), "the pod was deleted")
}
