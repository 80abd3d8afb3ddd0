//go:build linux

package kubernetes

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// warm fills the pool with pods of the default kind.
func (s *space) warm(b *Backend) {
	s.t.Helper()
	must(s.t, open(s.t, b, sandbox.Config{}).Close())
	s.awaitFull(b)
}

func (s *space) awaitFull(b *Backend) {
	s.t.Helper()
	s.eventually("the pool is full", func() bool { return b.WarmPods() == b.config.Warm })
}

// warmPods returns the names of those that are ready.
func warmPods(b *Backend) (names []string) {
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	for _, s := range b.pool.shelves {
		for _, o := range s.ready {
			names = append(names, o.pod.name)
		}
	}
	return names
}

func TestEachWarmPodIsHandedOutOnce(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	backends := []*Backend{s.backend(Config{Warm: 2}), s.backend(Config{Warm: 2})}
	for _, b := range backends {
		must(t, open(t, b, sandbox.Config{}).Close())
	}
	var warm []string
	for _, b := range backends {
		s.awaitFull(b)
		warm = append(warm, warmPods(b)...)
	}
	// There are more claims than pods.
	boxes, errs := make([]*sandbox.Sandbox, 6), make([]error, 6)
	together(len(boxes), func(i int) { boxes[i], errs[i] = sandbox.Open(t.Context(), backends[i%2], sandbox.Config{}) })
	must(t, errors.Join(errs...))
	for i, sb := range boxes {
		equal(t, "the sandbox's files", sh(t, sb, fmt.Sprintf("touch %d; ls -A", i)), fmt.Sprint(i))
	}
	for _, b := range backends {
		s.awaitFull(b)
	}
	for _, sb := range boxes {
		must(t, sb.Close())
	}
	pods := s.pods()
	for _, name := range warm {
		equal(t, name+" was used and then deleted", pods[name] == nil || pods[name].deleted(), true)
	}
	s.eventually("only new warm pods are left", func() bool { return len(s.pods()) == 4 })
}

// holder lets no request begin while it is locked.
type holder struct {
	*sync.RWMutex
	next http.RoundTripper
}

func (h holder) RoundTrip(r *http.Request) (*http.Response, error) {
	h.RLock()
	next := h.next
	h.RUnlock()
	return next.RoundTrip(r)
}

func TestWarmPool(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b := s.backend(Config{Warm: 1})
	var requests sync.RWMutex
	for _, client := range []*http.Client{b.api.client, b.api.upgrader} {
		client.Transport = holder{&requests, client.Transport}
	}
	s.warm(b)

	// A pod that is lost while it waits is replaced.
	lost := warmPods(b)[0]
	must(t, s.admin.deletePod(t.Context(), lost))
	s.eventually("another pod is ready", func() bool { names := warmPods(b); return len(names) == 1 && names[0] != lost })

	// It is not for a sandbox of another kind.
	waiting := warmPods(b)[0]
	stop := errors.New("a new pod was begun")
	for _, c := range []sandbox.Config{
		{Image: rig.Tools}, {Home: "/home/user"},
		{Limits: sandbox.Limits{Memory: 1 << 30}}, {Limits: sandbox.Limits{CPUs: 1}}, {Limits: sandbox.Limits{Disk: 1 << 30}},
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		c.Progress = func(p sandbox.Progress) {
			if strings.HasPrefix(p.Step, "starting pod") {
				cancel(stop)
			}
		}
		_, err := sandbox.Open(ctx, b, c)
		cancel(nil)
		failsSaying(t, err, stop.Error())
	}
	equal(t, "the warm pods", fmt.Sprint(warmPods(b)), "["+waiting+"]")

	// A claim asks the API server nothing.
	requests.Lock()
	release := sync.OnceFunc(requests.Unlock)
	defer release()
	late := time.AfterFunc(90*time.Second, release)
	equal(t, "the output", sh(t, open(t, b, sandbox.Config{Limits: sandbox.Limits{Timeout: time.Hour}}), "echo warm"), "warm")
	equal(t, "it came while requests were held", late.Stop(), true)
}

func TestPoolKeepsTheLatestKinds(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b := s.backend(Config{Warm: 1, NodeSelector: nowhere, ScheduleTimeout: time.Hour})
	for _, image := range []string{"a", "b", "c", "d", "a", "e"} {
		k := smallKind
		k.image = "localhost:1/" + image
		b.pool.want(k)
	}
	s.eventually("pods are wanted for a, c, d and e", func() bool {
		var list struct {
			Items []struct {
				Spec struct{ Containers []struct{ Image string } }
			}
		}
		must(t, s.call(http.MethodGet, "pods", nil, &list))
		var images []string
		for _, item := range list.Items {
			images = append(images, strings.TrimPrefix(item.Spec.Containers[0].Image, "localhost:1/"))
		}
		slices.Sort(images)
		return strings.Join(images, "") == "acde"
	})
}

const ownerVariable = "PADDOCK_TEST_OWNER"

// ownPods is a process with a sandbox, a warm pod, and a pod that no node takes.
func ownPods(settings string) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	var c Config
	check(json.Unmarshal([]byte(settings), &c))
	b, err := New(c)
	check(err)
	sb, err := sandbox.Open(context.Background(), b, sandbox.Config{})
	check(err)
	_, err = sb.Start(context.Background(), sandbox.Shell("sleep 1000"))
	check(err)
	for b.WarmPods() == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	c = b.config
	c.NodeSelector, c.ScheduleTimeout, c.StartTimeout = nowhere, time.Second, time.Second
	p := newPod(context.Background(), b.api)
	check(p.create(context.Background(), c.podFor(p.name, smallKind, container.NewKey(), time.Hour)))
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

func TestOrphansAreCollected(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	settings, err := json.Marshal(s.config(Config{Warm: 1}))
	must(t, err)
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"="+string(settings)), os.Stderr
	_, err = owner.StdinPipe()
	must(t, err)
	said, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	_, err = bufio.NewReader(said).ReadString('\n')
	must(t, err)
	orphans := s.pods()
	equal(t, "the owner's pods", len(orphans), 3)

	// These must stay: a live owner's that waits for a node, and those that are not of this format.
	waiting, err := rawPod(t, s.backend(Config{NodeSelector: nowhere}), container.NewKey(), func(object) {})
	must(t, err)
	kept := []string{waiting.name}
	for name, labels := range map[string]object{
		"paddock-unlabelled": {}, "paddock-newer": {nameLabel: nameValue, formatLabel: "2"}, "copied": {nameLabel: nameValue, formatLabel: format},
	} {
		s.post("pods", object{
			"metadata": object{"name": name, "labels": labels, "annotations": object{startAnnotation: "0"}},
			"spec":     object{"nodeSelector": nowhere, "containers": []object{{"name": "c", "image": rig.Busybox}}},
		})
		kept = append(kept, name)
	}

	sweeper := s.backend(Config{Warm: 1})
	sweeper.sweepTime = time.Second
	sb := open(t, sweeper, sandbox.Config{})
	s.awaitFull(sweeper)
	kept = append(kept, warmPods(sweeper)...)
	count := func() (n int) {
		for name, state := range s.pods() {
			if orphans[name] != nil && !state.deleted() {
				n++
			}
		}
		return n
	}
	s.eventually("the pod that never started is collected", func() bool { return count() < 3 })
	must(t, sweeper.api.sweep(t.Context(), 0))
	equal(t, "the running pods of a live owner", count(), 2)

	must(t, owner.Process.Kill())
	_ = owner.Wait() // it was killed
	s.eventually("the orphans are collected", func() bool { return count() == 0 })
	pods := s.pods()
	for _, name := range kept {
		if pods[name] == nil || pods[name].deleted() {
			t.Errorf("%s was deleted, and %q are left", name, slices.Collect(maps.Keys(pods)))
		}
	}
	equal(t, "the sweeper's own sandbox", sh(t, sb, "echo runs"), "runs")
}
