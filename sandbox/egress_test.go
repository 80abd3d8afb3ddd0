package sandbox_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestOfflineClosesTheSandboxButNotItsSetup(t *testing.T) {
	network, requests := packageIndex(t)
	network.Offline = true
	setup := "setup:\n  commands:\n  - |\n    " + reachIndex + " # " + rand.Text() + "\n  policy: "
	network.Policy = egress.AllowAll()
	sb := localtest.Open(t, sandbox.Config{Egress: network, Manifest: parseManifest(t, "", setup+"{allow: [packages.test]}")})
	if wantShell(t, sb, reachIndex+" 2>/dev/null || echo closed", "closed"); requests.Load() != 1 {
		t.Errorf("%d requests", requests.Load())
	}

	c := sandbox.Config{Egress: network, Manifest: parseManifest(t, "", setup+`{allow: {packages.test: [{transform: [{headers: {A: "${secret:KEY}"}}]}]}}`)}
	if _, err := sandbox.Open(t.Context(), localtest.Backend(t), c); err == nil || !strings.Contains(err.Error(), "KEY was not given; start a fork") {
		t.Errorf("without the setup's secret: %v", err)
	}
	online := c
	online.Egress.Offline, online.Egress.Secrets = false, egress.Secrets{"KEY": {Value: "value"}}
	localtest.Open(t, online)
	if localtest.Open(t, c); requests.Load() != 2 {
		t.Errorf("%d requests", requests.Load())
	}
}
