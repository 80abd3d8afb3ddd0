//go:build linux

package kubernetes

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestPod(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.post("services", object{"metadata": object{"name": "neighbour"}, "spec": object{"ports": []object{{"port": 80}}}})
	b := s.backend(Config{
		RuntimeClass: s.class("runc"), NodeSelector: map[string]string{"kubernetes.io/hostname": "rig"}, Reserve: 0.25,
		Tolerations: []string{"a", "b=c:NoSchedule"}, PullSecrets: []string{"registry"},
	})
	const secret = "a-secret-of-the-caller"
	sb := open(t, b, sandbox.Config{
		Limits: sandbox.Limits{Memory: 96 << 20, CPUs: 0.5, Disk: 256 << 20}, Home: "/home/user",
		Env: map[string]string{"TOKEN": secret}, Egress: egress.Config{Secrets: egress.Secrets{"KEY": {Value: secret}}},
	})
	equal(t, "the workload", sh(t, sb, `id -u; grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | xargs`),
		"1000\nCapEff: 0000000000000000 CapBnd: 0000000000000000 NoNewPrivs: 1 Seccomp: 2")
	equal(t, "what tells of the cluster", sh(t, sb, `env | grep -E 'KUBERNETES|NEIGHBOUR|`+container.KeyVariable+`'; grep serviceaccount /proc/mounts; grep cluster /etc/resolv.conf; true`), "")
	equal(t, "the node's files that it can write", sh(t, sb, `for f in /dev/termination-log /etc/hosts /etc/hostname `+container.GuestDir+`/x; do (: >>$f) 2>/dev/null && echo $f; done; true`), "")
	equal(t, "the cgroup's limits", sh(t, sb, `cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes cpu*/cpu.cfs_quota_us | xargs`), fmt.Sprint(128<<20, 50000))
	equal(t, "the home", sh(t, sb, `echo "$TOKEN" | tee /workspace/f >&2; cat /home/user/f`), secret)
	if lacks := sb.Unenforced(); len(lacks) != 1 || lacks[0].Limit != sandbox.LimitProcesses {
		t.Errorf("unenforced: %v", lacks)
	}

	name := s.onlyPod()
	shown := s.text("pods/"+name, nil)
	for _, want := range []string{
		`"limits":{"cpu":"500m","ephemeral-storage":"536870912","memory":"134217728"},"requests":{"cpu":"125m","ephemeral-storage":"134217728","memory":"33554432"}`,
		`"runtimeClassName":"` + s.name, `"kubernetes.io/hostname":"rig"`, `"imagePullSecrets":[{"name":"registry"}]`,
		`{"key":"a","operator":"Exists"},{"key":"b","operator":"Equal","value":"c","effect":"NoSchedule"}`,
		`"restartPolicy":"Never"`, `"seccompProfile":{"type":"RuntimeDefault"}`, `"enableServiceLinks":false`,
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("no %s in %s", want, shown)
		}
	}
	equal(t, "the secret is in the pod's spec", strings.Contains(shown, secret), false)
	equal(t, "the logs", s.log(name, installContainer)+s.log(name, firewallContainer)+s.log(name, relayContainer)+s.log(name, sandboxContainer), "")

	must(t, sb.Close())
	s.awaitNoPods()
}

func TestRoot(t *testing.T) {
	t.Parallel()
	sb := open(t, newSpace(t).backend(Config{Root: true}), sandbox.Config{})
	equal(t, "what root can do", sh(t, sb, `id -u; touch /bin/x && echo installs; ip link set eth0 up 2>/dev/null && echo unseals; touch `+container.GuestDir+`/x 2>/dev/null && echo changes the guest; true`), "0\ninstalls")
}

func TestClosingTheBackendDeletesItsPods(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b := s.backend(Config{Warm: 1})
	sb, err := sandbox.Open(t.Context(), b, sandbox.Config{})
	must(t, err)
	defer func() { _ = sb.Close() }() // it has failed by then
	s.eventually("a warm pod is starting", func() bool { return len(s.pods()) == 2 })
	must(t, b.Close())
	for name, state := range s.pods() {
		equal(t, name+" is deleted", state.deleted(), true)
	}
	_, err = sb.Run(t.Context(), sandbox.Shell("true"))
	failsSaying(t, err, errClosed.Error())
	_, err = sandbox.Open(t.Context(), b, sandbox.Config{})
	failsSaying(t, err, errClosed.Error())
}

var smallKind = kind{image: rig.Busybox, memory: 64 << 20, cpus: 1, disk: 1 << 20}

// rawPod makes one as the back end does, but for the change, and leaves the guest unclaimed.
func rawPod(t *testing.T, b *Backend, key container.Key, change func(spec object)) (*pod, error) {
	p := newPod(t.Context(), b.api)
	t.Cleanup(func() { must(t, p.remove()) })
	body := b.config.podFor(p.name, smallKind, key, time.Hour)
	change(body["spec"].(object))
	return p, p.create(t.Context(), body)
}

// dropSealCapability does what an admission webhook might.
func dropSealCapability(spec object) {
	spec["initContainers"].([]object)[1]["securityContext"].(object)["capabilities"] = object{"drop": []string{"ALL"}}
}

func TestOnlyTheKeyClaimsAPod(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b, key := s.backend(Config{}), container.NewKey()
	p, err := rawPod(t, b, key, func(object) {})
	must(t, err)
	must(t, p.await(t.Context(), b.config, func(sandbox.Progress) {}))
	claim := func(key container.Key) error {
		raw, err := b.api.forward(t.Context(), p.name)
		must(t, err)
		_, err = container.Authenticate(t.Context(), raw, key)
		return err
	}
	s.eventually("the guest refuses a wrong key", func() bool {
		err := claim(container.NewKey())
		if err == nil {
			t.Fatal("a wrong key claimed the pod")
		}
		return !strings.Contains(err.Error(), "the node said") // that nothing listens yet
	})
	must(t, p.attach(t.Context(), smallKind, key))
	defer p.conn.Close()
	failsSaying(t, claim(key), "claim the guest")

	shown := s.text("pods/"+p.name, nil)
	for _, form := range []string{hex.EncodeToString(key[:30]), base64.StdEncoding.EncodeToString(key[:30]), base64.URLEncoding.EncodeToString(key[:30])} {
		equal(t, "the host's key is in the pod's spec", strings.Contains(shown, form), false)
	}
}

func TestNoWorkloadWithoutTheFirewall(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b := s.backend(Config{})
	failed, err := rawPod(t, b, container.NewKey(), dropSealCapability)
	must(t, err)
	skipped, err := rawPod(t, b, container.NewKey(), func(spec object) { spec["initContainers"] = spec["initContainers"].([]object)[:1] })
	must(t, err)

	failsSaying(t, failed.await(t.Context(), b.config, func(sandbox.Progress) {}), "the firewall could not be installed", "CAP_NET_ADMIN")
	state := s.pods()[failed.name]
	equal(t, "the pod's phase", state.Status.Phase, "Failed")
	equal(t, "the sandbox's container never started", state.Status.ContainerStatuses[0].State.Waiting != nil, true)

	s.eventually("the guest has refused an open network", func() bool { return skipped.life.Err() != nil })
	failsSaying(t, skipped.explain(), "the guest failed", "not sealed")
}

func TestAllButTheFirewallIsBaseline(t *testing.T) {
	t.Parallel()
	s := newSpace(t, enforce("baseline"))
	for _, root := range []bool{false, true} {
		_, err := rawPod(t, s.backend(Config{Root: root, NodeSelector: nowhere}), container.NewKey(), dropSealCapability)
		must(t, err)
	}
}

var nowhere = map[string]string{"no-node": "has-this"}

func enforce(level string) func(namespace, role object) {
	return func(namespace, _ object) {
		namespace["metadata"].(object)["labels"] = object{"pod-security.kubernetes.io/enforce": level}
	}
}

// allow replaces the verbs of one of the Role's rules.
func allow(rule int, verbs ...string) func(namespace, role object) {
	return func(_, role object) { role["rules"].([]any)[rule].(object)["verbs"] = verbs }
}

// The start's timeout is far beyond the test's, so each other reason comes without it.
func TestReasonsForNotStarting(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config  Config
		sandbox sandbox.Config
		change  func(namespace, role object)
		prepare func(*space, *Config)
		want    []string
	}{
		"Image":        {sandbox: sandbox.Config{Image: "localhost:1/missing:1"}, want: []string{"the image localhost:1/missing:1 cannot be pulled"}},
		"GuestImage":   {config: Config{GuestImage: "localhost:1/missing:1"}, want: []string{"the guest image localhost:1/missing:1 cannot be pulled"}},
		"ShortName":    {config: Config{GuestImage: "missing:1"}, want: []string{"the node lacks the image missing:1", container.BuildHint}},
		"NoGuest":      {config: Config{GuestImage: rig.Busybox}, want: []string{"could not be copied from the guest image", "no such file"}},
		"NoNode":       {config: Config{NodeSelector: nowhere}, want: []string{"cannot be scheduled", "didn't match Pod's node affinity/selector"}},
		"TooLarge":     {sandbox: sandbox.Config{Limits: sandbox.Limits{Memory: 1 << 50}}, want: []string{"cannot be scheduled", "Insufficient memory"}},
		"PodSecurity":  {change: enforce("baseline"), want: []string{`violates PodSecurity "baseline`, "NET_ADMIN"}},
		"NoCreate":     {change: allow(0, "delete"), want: []string{`cannot create resource "pods"`}},
		"NoWatch":      {change: allow(0, "create", "get", "delete"), want: []string{`cannot watch resource "pods"`}},
		"NoForward":    {change: allow(1, "patch"), want: []string{`resource "pods/portforward"`}},
		"RuntimeClass": {config: Config{RuntimeClass: "missing"}, want: []string{`RuntimeClass "missing" not found`}},
		"Processes":    {sandbox: sandbox.Config{Limits: sandbox.Limits{Processes: 10}}, want: []string{"podPidsLimit", errors.ErrUnsupported.Error()}},
		"Runtime": {want: []string{"its node cannot set it up", `no runtime for "missing"`}, prepare: func(s *space, c *Config) {
			c.RuntimeClass = s.class("missing")
		}},
		"NoExec": {change: allow(3, "patch"), want: []string{`resource "pods/exec"`}, prepare: func(s *space, c *Config) { c.RuntimeClass = s.class("runc") }},
		"Timeout": {want: []string{"it did not start"}, prepare: func(s *space, c *Config) {
			silent, err := net.Listen("tcp", "127.0.0.1:0")
			must(s.t, err)
			s.t.Cleanup(func() { must(s.t, silent.Close()) })
			c.GuestImage, c.StartTimeout = silent.Addr().String()+"/slow:1", 4*time.Second
		}},
		"Quota": {want: []string{"exceeded quota: few"}, prepare: func(s *space, _ *Config) {
			s.post("resourcequotas", object{"metadata": object{"name": "few"}, "spec": object{"hard": object{"limits.cpu": "1"}}})
			s.eventually("the quota is counted", func() bool { return strings.Contains(s.text("resourcequotas/few", nil), `"used"`) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.change == nil {
				c.change = func(_, _ object) {}
			}
			s := newSpace(t, c.change)
			if c.prepare != nil {
				c.prepare(s, &c.config)
			}
			c.config.ScheduleTimeout, c.config.StartTimeout = time.Second, cmp.Or(c.config.StartTimeout, time.Hour)
			_, err := sandbox.Open(t.Context(), s.backend(c.config), c.sandbox)
			failsSaying(t, err, c.want...)
			for name, state := range s.pods() {
				equal(t, name+" is deleted", state.deleted(), true)
			}
		})
	}
}

func TestWaitingForANode(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	b := s.backend(Config{NodeSelector: map[string]string{s.name: "added"}, ScheduleTimeout: time.Hour})
	opened := make(chan error, 1)
	go func() {
		sb, err := sandbox.Open(t.Context(), b, sandbox.Config{})
		if err == nil {
			err = sb.Close()
		}
		opened <- err
	}()
	s.eventually("no node fits", func() bool { return strings.Contains(s.text("pods", nil), `"reason":"Unschedulable"`) })
	rig.Run(t, "kubectl", "label", "node/rig", s.name+"=added")
	must(t, <-opened)
}
