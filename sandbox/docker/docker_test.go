package docker_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestBehaviour(t *testing.T) {
	b, err := docker.New(docker.Config{Host: rig.Docker(t).Host, Dir: t.TempDir(), Image: rig.Tools})
	if err != nil {
		t.Fatal(err)
	}
	sandboxtest.Run(t, sandboxtest.Config{Backend: b})
}
