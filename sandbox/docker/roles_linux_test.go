package docker_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// These test the roles that a pod has, on containers that share a network with a real device.

// bridge is the rig's own end of that network.
const bridge = "198.18.2.1"

type pod struct {
	t       *testing.T
	id      string // of a container that holds the network, and can change it
	program string // the volume with the guest's
}

func newPod(t *testing.T) *pod {
	p := &pod{t: t, id: cli(t, "run", "--detach", "--cap-add=NET_ADMIN", rig.Busybox), program: cli(t, "volume", "create")}
	t.Cleanup(func() { cli(t, "rm", "--force", p.id); cli(t, "volume", "rm", p.program) })
	p.must(p.command(rig.Guest, container.InstallCommand()))
	return p
}

func (p *pod) docker(args ...string) *exec.Cmd {
	return exec.CommandContext(p.t.Context(), "docker", append([]string{"--host", rig.Docker(p.t).Host}, args...)...)
}

func (p *pod) command(image string, command []string, flags ...string) *exec.Cmd {
	return p.docker(slices.Concat(
		[]string{"run", "--rm", "--network=container:" + p.id, "--volume=" + p.program + ":" + container.GuestDir, "--cap-drop=ALL", "--entrypoint="},
		flags, []string{image}, command)...)
}

func (p *pod) must(cmd *exec.Cmd) {
	p.t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("%v: %s", err, output)
	}
}

func (p *pod) seal() {
	p.must(p.command(rig.Guest, container.SealCommand(), "--cap-add="+container.SealCapability))
}

func (p *pod) listener(key container.Key, wait time.Duration) *exec.Cmd {
	flags := []string{"--env=" + container.KeyVariable + "=" + key.ForGuest()}
	for _, name := range container.Capabilities(false) {
		flags = append(flags, "--cap-add="+name)
	}
	return p.command(rig.Busybox, container.ListenCommand(wait), flags...)
}

func (p *pod) fails(cmd *exec.Cmd, want string) {
	p.t.Helper()
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
		p.t.Errorf("got %v and %q, want a failure with %q", err, output, want)
	}
}

func TestGuestNeedsASealedNetwork(t *testing.T) {
	p, key := newPod(t), container.NewKey()
	p.fails(p.command(rig.Guest, container.SealCommand()), "needs CAP_NET_ADMIN")
	p.fails(p.listener(key, time.Minute), "not sealed, so no command may run: the device eth0 is up")
	cli(t, "exec", p.id, "ip", "link", "set", "eth0", "down")
	p.fails(p.listener(key, time.Minute), "not sealed") // there is no redirect
	p.seal()
	p.seal()
	p.fails(p.listener(key, time.Millisecond), "no host claimed this guest within 1ms")
}

// The device and its route are brought back, which leaves only the filter.
func TestSealsFilterHoldsByItself(t *testing.T) {
	p := newPod(t)
	server, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(bridge)})
	must(t, err)
	defer server.Close() //nolint:errcheck // it was only read
	// Busybox's TFTP client sends its file's name in a datagram.
	send := fmt.Sprintf("timeout 1 tftp -g -l /tmp/x -r $0 %s %d; true", bridge, server.LocalAddr().(*net.UDPAddr).Port)
	received := func(patience time.Duration) (all string) {
		for buf := make([]byte, 100); ; patience = 10 * time.Millisecond {
			must(t, server.SetReadDeadline(time.Now().Add(patience)))
			n, err := server.Read(buf)
			if err != nil {
				return all
			}
			all += string(buf[:n])
		}
	}
	cli(t, "exec", p.id, "sh", "-c", send, "before")
	if !strings.Contains(received(time.Minute), "before") {
		t.Fatal("nothing arrives even without the seal")
	}
	address := cli(t, "inspect", "--format", "{{.NetworkSettings.IPAddress}}", p.id)
	arrivals := func() string {
		client, err := net.Dial("udp4", address+":9")
		must(t, err)
		_, err = io.WriteString(client, "in")
		must(t, errors.Join(err, client.Close()))
		return cli(t, "exec", p.id, "awk", "/^Udp: [0-9]/ {print $3}", "/proc/net/snmp") // datagrams for no port
	}
	testkit.Eventually(t, "datagrams get in without the seal", func() bool { return arrivals() != "0" })

	p.seal()
	cli(t, "exec", p.id, "sh", "-ec", "ip route del local 0.0.0.0/0 dev lo table 255; ip link set eth0 up")
	cli(t, "exec", p.id, "sh", "-c", send, "after")
	equal(t, "what got out", received(100*time.Millisecond), "")
	first := arrivals()
	equal(t, "how many got in", arrivals(), first)
}

// relay is a port-forward that can stop passing on what the host sends.
type relay struct {
	io.ReadCloser
	input io.WriteCloser
	cut   <-chan struct{}
}

func (r relay) Write(b []byte) (int, error) {
	select {
	case <-r.cut:
		return len(b), nil
	default:
		return r.input.Write(b)
	}
}

func TestGuestEndsWhenItsHostFallsSilent(t *testing.T) {
	p, key := newPod(t), container.NewKey()
	p.seal()
	guest := p.listener(key, time.Minute)
	must(t, guest.Start())
	cut := make(chan struct{})
	var conn io.ReadWriteCloser
	testkit.Eventually(t, "the guest is claimed", func() bool {
		forward := p.docker("exec", "--interactive", p.id, "nc", "127.0.0.1", fmt.Sprint(container.Port))
		input, inErr := forward.StdinPipe()
		output, outErr := forward.StdoutPipe()
		must(t, errors.Join(inErr, outErr, forward.Start()))
		t.Cleanup(func() { _ = forward.Wait() })
		var err error
		conn, err = container.Authenticate(t.Context(), relay{output, input, cut}, key)
		return err == nil
	})
	gateway, err := egress.NewGateway(egress.Config{})
	must(t, err)
	defer gateway.Close() //nolint:errcheck // it has had no traffic
	g, err := container.Connect(t.Context(), conn, sandbox.Spec{Gateway: func() *egress.Gateway { return gateway }}, container.Options{Silence: 3 * time.Second})
	must(t, err)
	job, err := g.Exec(t.Context(), sandbox.Command{Args: []string{"sh", "-c", "sleep 4; env; cat /proc/1/environ"}, Dir: "/"}, false)
	must(t, err)
	var seen strings.Builder
	_, err = job.Wait(t.Context(), &seen, io.Discard)
	if must(t, err); !strings.Contains(seen.String(), "USER=user") || strings.Contains(seen.String(), key.ForGuest()) {
		t.Errorf("a command sees %s", &seen)
	}
	close(cut) // the connection stays open
	must(t, guest.Wait())
}
