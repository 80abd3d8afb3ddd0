// Command backends measures sandboxes on a real Docker engine and a real Kubernetes node,
// beside docker and kubectl. Start it with: bench/run backends
//
// It needs what package rig needs. Each time is the median of its samples, and the
// sides take turns. Sandboxes have the default limits and the firewall.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
	"github.com/paddock-sandbox/paddock/sandbox/kubernetes"
)

var (
	only = flag.String("only", "", "a regular expression that selects among: docker, kubectl, warm, costs")
	pods = flag.Int("pods", 15, "the samples of whatever starts a pod, up to 100; a command gets five times as many")
)

var ctx = context.Background()

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	selected, err := regexp.Compile(*only)
	if err != nil {
		return err
	} else if *pods < 1 || *pods > 100 {
		return errors.New("-pods must be from 1 to 100")
	}
	if err := rig.Enter(); err != nil {
		return err
	}
	// The rig removes this folder, and all pods and containers.
	if err := os.Setenv("PADDOCK_HOME", os.TempDir()+"/home"); err != nil {
		return err
	}
	fmt.Println("| Work | Paddock | Peer | Times faster | Target |\n|---|---:|---:|---:|---:|")
	for _, row := range []struct {
		name    string
		measure func() error
	}{{"docker", dockerCommand}, {"kubectl", kubernetesCommand}, {"warm", warmClaim}, {"costs", costs}} {
		if selected.MatchString(row.name) {
			if err := row.measure(); err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	return nil
}

func output(program string, args ...string) (string, error) {
	out, err := exec.Command(program, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", program, err, exit.Stderr)
	}
	return string(out), err
}

// do runs command lines, which need no quotes, until one fails.
func do(lines ...string) error {
	for _, line := range lines {
		words := strings.Fields(line)
		if _, err := output(words[0], words[1:]...); err != nil {
			return err
		}
	}
	return nil
}

func runTrue(sb *sandbox.Sandbox) error {
	res, err := sb.Run(ctx, sandbox.Command{Args: []string{"true"}})
	if err == nil && res.ExitCode != 0 {
		err = fmt.Errorf("true gave status %d", res.ExitCode)
	}
	return err
}

// open returns a sandbox that has run a command.
func open(backend sandbox.Backend) (*sandbox.Sandbox, error) {
	sb, err := sandbox.Open(ctx, backend, sandbox.Config{})
	if err != nil {
		return nil, err
	}
	return sb, runTrue(sb)
}

// A side is timed only for its work.
type side struct{ work, after func() error }

// race returns each side's median in milliseconds, after a turn to warm up.
func race(samples int, sides ...side) ([]float64, error) {
	times := make([][]float64, len(sides))
	for range samples + 1 {
		for i, s := range sides {
			start := time.Now()
			err := s.work()
			times[i] = append(times[i], time.Since(start).Seconds()*1000)
			if err == nil && s.after != nil {
				err = s.after()
			}
			if err != nil {
				return nil, err
			}
		}
	}
	medians := make([]float64, len(sides))
	for i := range times {
		medians[i] = slices.Sorted(slices.Values(times[i][1:]))[samples/2]
	}
	return medians, nil
}

func report(work string, ours float64, peer string, theirs float64) {
	target := "at least 10"
	if theirs/ours < 10 {
		target += ", missed"
	}
	fmt.Printf("| %s | %.1f ms | %s %.0f ms | %.1f | %s |\n", work, ours, peer, theirs, theirs/ours, target)
}

func compareCommand(backend sandbox.Backend, where, peer string) error {
	sb, err := open(backend)
	if err != nil {
		return err
	}
	ms, err := race(5**pods, side{work: func() error { return runTrue(sb) }}, side{work: func() error { return do(peer) }})
	if err == nil {
		report("`true` in a live sandbox, on "+where, ms[0], "`"+strings.Fields(peer)[0]+" exec`", ms[1])
	}
	return errors.Join(err, sb.Close())
}

func dockerCommand() error {
	if _, err := rig.StartDocker(); err != nil {
		return err
	}
	if err := do("docker run --detach --name peer --network none " + rig.Busybox); err != nil {
		return err
	}
	backend, err := docker.New(docker.Config{Image: rig.Busybox, GuestImage: rig.Guest})
	if err != nil {
		return err
	}
	return errors.Join(compareCommand(backend, "Docker", "docker exec peer true"), backend.Close(), do("docker rm --force peer"))
}

// onCluster lends work a back end.
func onCluster(warm int, work func(*kubernetes.Backend) error) error {
	if _, err := rig.StartKubernetes(); err != nil {
		return err
	}
	backend, err := kubernetes.New(kubernetes.Config{Image: rig.Busybox, GuestImage: rig.Guest, Warm: warm})
	if err != nil {
		return err
	}
	return errors.Join(work(backend), backend.Close())
}

func startPlainPod() error {
	return do("kubectl run peer --image "+rig.Busybox, "kubectl wait --for condition=Ready pod/peer")
}

func deletePlainPod() error { return do("kubectl delete pod peer") }

func kubernetesCommand() error {
	return onCluster(0, func(backend *kubernetes.Backend) error {
		if err := startPlainPod(); err != nil {
			return err
		}
		return errors.Join(compareCommand(backend, "Kubernetes", "kubectl exec peer -- true"), deletePlainPod())
	})
}

func await(what string, holds func() bool) error {
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("waited in vain until " + what)
		}
	}
	return nil
}

func warmClaim() error {
	const pool = 2
	return onCluster(0, func(cold *kubernetes.Backend) error {
		return onCluster(pool, func(warm *kubernetes.Backend) error {
			var sb *sandbox.Sandbox
			from := func(backend sandbox.Backend) side {
				return side{func() (err error) {
					sb, err = open(backend)
					return err
				}, func() error {
					return errors.Join(sb.Close(), await("the pool is full", func() bool { return warm.WarmPods() >= pool }))
				}}
			}
			ms, err := race(*pods, from(warm), from(cold), side{startPlainPod, deletePlainPod})
			if err == nil {
				report("a claim from the warm pool, and `true`", ms[0], "without the pool", ms[1])
				report("the same", ms[0], "a plain pod to Ready", ms[2])
			}
			return err
		})
	})
}
