//go:build linux

package kubernetes

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

func suiteConfig(b *Backend) sandboxtest.Config {
	const evicts = "no write fails at the disk limit: see TestLostPodIsRebuilt/OverItsDisk"
	return sandboxtest.Config{
		Backend: b, Image: rig.Tools, Unprivileged: true, NoSystemLayer: true, PauseBySnapshot: true,
		Skip: map[string]string{"Limits/Disk": evicts, "Limits/Inodes": evicts, "Patches/FullDisk": evicts},
	}
}

func TestBehaviour(t *testing.T) {
	t.Parallel()
	sandboxtest.Run(t, suiteConfig(newSpace(t).backend(Config{})))
}

func TestPortable(t *testing.T) {
	t.Parallel()
	sandboxtest.Portable(t, sandboxtest.Config{Backend: localtest.Backend(t)}, suiteConfig(newSpace(t).backend(Config{})))
}

// It measures the heap, and so runs alone. Some of its pods are warm, and some are not.
func TestFirewall(t *testing.T) {
	options := egresstest.Options{Image: rig.Tools, Unprivileged: true, NoSystemLayer: true, SlowChannel: true, Interfaces: []string{"eth0"}}
	egresstest.Run(t, newSpace(t).backend(Config{Warm: 2}), options)
}
