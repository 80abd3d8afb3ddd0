//go:build linux

package kubernetes

import (
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
)

//go:embed testdata/network.py
var networkScript string

func network(args ...string) []string {
	return append([]string{"python3", "-uc", networkScript}, args...)
}

// addresses returns a pod's IPv4 and IPv6 address.
func (s *space) addresses(pod string) []string {
	var state struct {
		Status struct{ PodIPs []struct{ IP string } }
	}
	must(s.t, s.call(http.MethodGet, "pods/"+pod, nil, &state))
	if ips := state.Status.PodIPs; len(ips) == 2 {
		return []string{ips[0].IP, ips[1].IP}
	}
	s.t.Fatalf("%s has the addresses %v", pod, state.Status.PodIPs)
	return nil
}

// The cluster ignores NetworkPolicy. Only what arrives counts, since a connect in a sandbox
// always succeeds, and a plain pod shows that it would arrive but for the firewall.
func TestNothingPassesBetweenAPodAndItsCluster(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.checkNothingPasses(s.backend(Config{}))
}

// nodeListener is held by the test that listens on the node, which all tests share.
var nodeListener sync.Mutex

func (s *space) checkNothingPasses(b *Backend) {
	t := s.t
	nodeListener.Lock()
	defer nodeListener.Unlock()
	defer func() {
		must(t, s.call(http.MethodDelete, "pods/node", nil, new(object)))
		s.eventually("the node's port is free", func() bool {
			l, err := net.Listen("tcp", rig.NodeIP+":7000")
			return err == nil && l.Close() == nil
		})
	}()
	for _, name := range []string{"neighbour", "node", "plain"} {
		s.post("pods", object{"metadata": object{"name": name}, "spec": object{
			"hostNetwork": name == "node", "terminationGracePeriodSeconds": 0,
			"containers": []object{{"name": "listener", "image": rig.Tools, "command": network("listen")}},
		}})
	}
	sb := open(t, b, sandbox.Config{Image: rig.Tools})
	pods := s.pods()
	var own string
	for name := range pods {
		if strings.HasPrefix(name, podPrefix) {
			own = name
		}
	}
	// This container is root with raw sockets, so the firewall is tested beyond a workload's rights.
	rig.Run(t, "kubectl", append([]string{"debug", "-n", s.name, own, "--container=listener", "--profile=baseline", "--image", rig.Tools, "--"}, network("listen")...)...)
	for name := range pods {
		s.eventually(name+" listens", func() bool {
			resp, err := s.admin.send(t.Context(), http.MethodGet, "pods/"+name+"/log", map[string][]string{"container": {"listener"}}, nil)
			return err == nil && resp.Body.Close() == nil && strings.Contains(s.log(name, "listener"), "listening")
		})
	}
	in := func(pod string, args ...string) string {
		return rig.Run(t, "kubectl", append([]string{"exec", "-n", s.name, pod, "-c", "listener", "--"}, network(args...)...)...)
	}
	node := []string{rig.NodeIP, "2001:db8::1"}
	servers := append([]string{"198.18.1.1"}, node...)
	targets := map[string][]string{"neighbour": s.addresses("neighbour"), "node": node}
	outside := slices.Concat(targets["neighbour"], node)

	for _, policy := range []egress.Policy{egress.DenyAll(), egress.AllowAll()} {
		must(t, sb.SetPolicy(policy))
		for _, args := range [][]string{append([]string{"send", "leaked"}, outside...), append([]string{"ask"}, servers...)} {
			res, err := sb.Run(t.Context(), sandbox.Command{Args: network(args...)})
			must(t, err)
			equal(t, "the workload's "+args[0], fmt.Sprintf("%d %s%s", res.ExitCode, res.Stdout, res.Stderr), "0 ")
		}
	}
	in(own, append([]string{"send", "leaked"}, outside...)...)
	equal(t, "the API servers that answer the pod", in(own, append([]string{"ask"}, servers...)...), "")
	together(2, func(i int) {
		in([]string{"neighbour", "node"}[i], append([]string{"send", "leaked"}, s.addresses(own)...)...)
	})

	equal(t, "the API servers that answer a plain pod", in("plain", append([]string{"ask"}, servers...)...), strings.Join(servers, "\n"))
	in("plain", append([]string{"send", "control"}, outside...)...)
	targets["plain"], targets[own] = s.addresses("plain"), []string{"127.0.0.1", "::1"}
	in("neighbour", append([]string{"send", "control"}, targets["plain"]...)...)
	in(own, append([]string{"send", "control"}, targets[own]...)...)
	defer func() {
		for name := range targets {
			if t.Failed() {
				t.Logf("%s heard:\n%s", name, s.log(name, "listener"))
			}
		}
	}()
	for name, addresses := range targets {
		for _, address := range addresses {
			for _, way := range []string{"tcp", "udp", "icmp"} {
				want := fmt.Sprintf("<control %s %s>", way, address)
				s.eventually(name+" has "+want, func() bool { return strings.Contains(s.log(name, "listener"), want) })
			}
		}
		// In the sandbox's pod every address is its own, so it hears what it sends.
		forbidden := outside
		if name == own {
			forbidden = s.addresses(own)
		} else { // a connection that says nothing is a leak too
			equal(t, "the connections to "+name, strings.Count(s.log(name, "listener"), "<connection "), len(addresses))
		}
		for line := range strings.Lines(s.log(name, "listener")) {
			if words := strings.Fields(strings.Trim(line, "<>\n")); words[0] == "leaked" && slices.Contains(forbidden, words[2]) {
				t.Errorf("%s got %s", name, line)
			}
		}
	}
}
