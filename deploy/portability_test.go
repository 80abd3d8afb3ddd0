//go:build linux

package deploy_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
)

// A place is a user's shell in which only PADDOCK_BACKEND and the image tell the back ends apart.
type place struct {
	backend string
	image   []string
	env     []string
}

// places returns one for each back end. They share a store, and nothing else.
func places(t *testing.T) []place {
	rig.Docker(t)
	rig.Kubernetes(t)
	server, store := servertest.Shared(t), t.TempDir()
	_, guest := servertest.Binary(t)
	busybox := []string{"--image", rig.Busybox}
	all := []place{{backend: "local"}, {backend: "docker", image: busybox}, {backend: "kubernetes", image: busybox}, {backend: "e2b"}}
	for i, p := range all {
		all[i].env = append(os.Environ(), "PADDOCK_URL=", guest, "PADDOCK_BACKEND="+p.backend, "PADDOCK_GUEST_IMAGE="+rig.Guest,
			"PADDOCK_HOME="+filepath.Join(t.TempDir(), "home"), "PADDOCK_STORE="+store,
			"E2B_API_URL="+server.URL, "E2B_SANDBOX_URL="+server.URL, "E2B_API_KEY="+server.Key)
	}
	return all
}

func (p place) command(t *testing.T, args ...string) *exec.Cmd {
	binary, _ := servertest.Binary(t)
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = p.env
	return cmd
}

func (p place) paddock(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := p.command(t, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("on %s, %q: %v\n%s%s", p.backend, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (p place) sh(t *testing.T, script string, flags ...string) string {
	t.Helper()
	return p.paddock(t, "", append(append(append([]string{"exec"}, p.image...), flags...), "sh", "-ec", script)...)
}

func TestWorkspaceContinuesOnEveryBackend(t *testing.T) {
	t.Parallel()
	const (
		furnish = `mkdir -p d/empty; printf '#!/bin/sh\necho ran' >d/tool; chmod 750 d/tool; ln -s d/tool link
			printf '\000\377' >'d/é b'; touch -d '2020-01-02 03:04:05' d/tool; echo "$ON" >log`
		inspect = `echo "$ON" >>log; touch d/empty/new; ./link; readlink link; stat -c '%a %Y' d/tool; od -An -tx1 'd/é b'; cat log`
		found   = "ran\nd/tool\n750 1577934245\n 00 ff\n"
	)
	all := places(t)
	for _, from := range all {
		t.Run("from "+from.backend, func(t *testing.T) {
			t.Parallel()
			from.sh(t, furnish, "--name", from.backend, "-e", "ON="+from.backend)
			for _, to := range all {
				if to.backend != from.backend {
					equal(t, "on "+to.backend, to.sh(t, inspect, "--from", from.backend, "-e", "ON="+to.backend), found+from.backend+"\n"+to.backend)
				}
			}
		})
	}
}

func TestCommandsOnEveryBackend(t *testing.T) {
	t.Parallel()
	for _, p := range places(t)[1:] { // package cli tests the local one
		t.Run(p.backend, func(t *testing.T) {
			t.Parallel()
			name := p.backend
			p.sh(t, "echo 1 >a", "--name", name)
			p.paddock(t, "*** Begin Patch\n*** Update File: a\n@@\n-1\n+2\n*** End Patch\n", "patch", name)
			equal(t, "the changes", p.paddock(t, "", "snapshot", "changes", name), "A a")
			copied := filepath.Join(t.TempDir(), "a")
			p.paddock(t, "", "sandbox", "cp", name+":a", copied)
			equal(t, "the patched file", rig.Run(t, "cat", copied), "2")

			var listed []struct{ Name string }
			must(t, json.Unmarshal([]byte(p.paddock(t, "", "sandbox", "ls", "--json")), &listed))
			if len(listed) != 1 || listed[0].Name != name {
				t.Errorf("the list is %v", listed)
			}
			p.paddock(t, "", "sandbox", "rm", name)
			equal(t, "the list", p.paddock(t, "", "sandbox", "ls", "--json"), "[]")
			if report := p.paddock(t, "", append([]string{"doctor"}, p.image...)...); !strings.Contains(report, "ok       sandboxes") {
				t.Errorf("the doctor said:\n%s", report)
			}
		})
	}
}

func TestUserIsToldWhatDidNotComeAlong(t *testing.T) {
	t.Parallel()
	all := places(t)
	all[1].sh(t, "touch a", "--name", "moved")
	out, err := all[3].command(t, "exec", "--from", "moved", "true").CombinedOutput()
	for _, want := range []string{"on this back end the workspace is restored", "image " + rig.Busybox + " was named for another back end"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%v: %s\nwant %s", err, out, want)
		}
	}
}

func TestRootOnDocker(t *testing.T) {
	t.Parallel()
	p := places(t)[1]
	equal(t, "the users", p.sh(t, "id -u")+" "+p.sh(t, "id -u", "--root"), "1000 0")
}

func TestGapsOfE2BAreRefusedUnlessAccepted(t *testing.T) {
	t.Parallel()
	p, policy := places(t)[3], filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(policy, []byte("allow: [api.example]"), 0o600))
	for gap, flags := range map[string][]string{"domains": nil, "audit": {"--e2b-accept=domains", "--audit", policy + ".log"}} {
		cmd := p.command(t, append(append([]string{"exec", "--policy", policy}, flags...), "true")...)
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), `accept the gap "`+gap) {
			t.Errorf("%q: %v: %s", flags, err, out)
		}
	}
	equal(t, "with the gap accepted", p.sh(t, "echo ran", "--policy", policy, "--e2b-accept=domains"), "ran")
}
