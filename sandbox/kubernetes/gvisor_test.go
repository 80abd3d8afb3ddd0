//go:build linux

package kubernetes

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

// class makes a RuntimeClass, and returns its name.
func (s *space) class(handler string) string {
	s.post("/apis/node.k8s.io/v1/runtimeclasses", object{"metadata": object{"name": s.name}, "handler": handler})
	return s.name
}

func onGVisor(t *testing.T, c Config) (*space, *Backend) {
	rig.NeedGVisor(t)
	s := newSpace(t)
	c.RuntimeClass = s.class("runsc")
	return s, s.backend(c)
}

// checkGVisor also has the workload try each way to the guest, which has its effective uid.
func checkGVisor(t *testing.T, sb *sandbox.Sandbox, user string) {
	t.Helper()
	equal(t, "the user, the root and the devices", sh(t, sb, `id -u; grep -c '^none / ' /proc/mounts; sed -n 's/:.*//p' /proc/net/dev | xargs`), user+"\n1\nlo")
	equal(t, "what it can do to the guest", sh(t, sb, `exec 2>/dev/null
		kill -0 $(ls /proc/1/task | sort -n | tail -1) && echo signals
		sockets=$(ls -l /proc/1/fd/* | sed -n 's,.* \(/proc/1/fd/[0-9]*\) -> socket.*,\1,p')
		[ -n "$sockets" ] || echo finds no socket to try
		for f in /proc/1/mem $sockets; do (: <$f) && echo opens $f; done
		kill -KILL -1; kill -KILL 1; kill -STOP 1
		ip address add 198.18.0.9/32 dev lo && echo changes the network
		grep -l 'container-rela[y]' /proc/[0-9]*/cmdline; true`), "")
	_, err := sb.ReadFile(t.Context(), "/proc/self/maps")
	failsSaying(t, err, "only commands can use /proc")
}

func TestGVisor(t *testing.T) {
	t.Parallel()
	s, b := onGVisor(t, Config{})
	server := testserver.HTTP(t, nil, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, "hello ", r.Host) })
	c := sandbox.Config{
		Name: "kept", Home: "/home/user", Limits: sandbox.Limits{Memory: 128 << 20},
		Egress: egresstest.Config(t, "allow: [allowed.test]", egresstest.Hosts{"*.test": server}),
	}
	sb := open(t, b, c)
	checkGVisor(t, sb, "1000")
	equal(t, "the answers", sh(t, sb, `wget -qO ~/got http://allowed.test/; wget -qO- http://denied.test/; cat got`), "hello allowed.test")
	var pod struct{ Metadata struct{ UID string } }
	must(t, s.call(http.MethodGet, "pods/"+s.onlyPod(), nil, &pod))
	equal(t, "the node's quota for the pod, and the gVisors under it", rig.Run(t, "sh", "-c", `cd /sys/fs/cgroup/cpu*/kubepods/burstable/pod"$0"; cat cpu.cfs_quota_us
		for pid in $(cat $(find . -name cgroup.procs)); do grep -l ^runsc-sandbox /proc/$pid/cmdline; done | wc -l`, pod.Metadata.UID), "225000\n1")
	must(t, sb.Close())

	// The name has the runtime, and this back end does not.
	config := s.config(Config{Root: true})
	config.Dir = b.config.Dir
	plain, err := New(config)
	must(t, err)
	t.Cleanup(func() { must(t, plain.Close()) })
	sb = open(t, plain, c)
	checkGVisor(t, sb, "0")
	_, err = sb.Run(t.Context(), sandbox.Shell("dd if=/dev/zero of=/dev/null bs=600M count=1"))
	failsSaying(t, err, "the sandbox was lost")
	equal(t, "the files and the kernel of the next pod", sh(t, sb, `cat got; grep -c '^none / ' /proc/mounts`), "hello allowed.test1")
}

func TestGVisorNothingPasses(t *testing.T) {
	t.Parallel()
	s, b := onGVisor(t, Config{})
	s.checkNothingPasses(b)
}

func TestGVisorWithoutItsOption(t *testing.T) {
	t.Parallel()
	rig.NeedGVisor(t)
	s := newSpace(t)
	b := s.backend(Config{RuntimeClass: s.class("runsc-default")})
	_, err := sandbox.Open(t.Context(), b, sandbox.Config{})
	failsSaying(t, err, "the firewall could not be installed", "net-raw")

	skipped, err := rawPod(t, b, container.NewKey(), func(spec object) {
		spec["runtimeClassName"], spec["initContainers"] = s.name, spec["initContainers"].([]object)[:1]
	})
	must(t, err)
	s.eventually("the guest has refused an open network", func() bool { return skipped.life.Err() != nil })
	failsSaying(t, skipped.explain(), "the guest failed", "not sealed")
}

func TestGVisorBehaviour(t *testing.T) {
	t.Parallel()
	_, b := onGVisor(t, Config{})
	c := suiteConfig(b)
	const hog = "a hog ends the pod: see TestGVisor"
	c.Skip["Limits/Memory"], c.Skip["Interpreters/Memory"] = hog, hog
	c.Skip["Limits/CPU"] = "only the node can measure this"
	sandboxtest.Run(t, c)
}

func TestGVisorFirewall(t *testing.T) {
	_, b := onGVisor(t, Config{})
	egresstest.Run(t, b, egresstest.Options{
		Image: rig.Tools, Unprivileged: true, NoSystemLayer: true, Skip: map[string]string{"Gigabyte": "it is slow through the relay"},
	})
}
