package rig_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const tools = `set -e; python3 -c 'import pandas, matplotlib.pyplot, ssl'; for p in bash pip node npm curl git apt-get psql; do $p --version >/dev/null; done; echo ok | awk '{print}'`

func TestDocker(t *testing.T) {
	t.Parallel()
	rig.Docker(t)
	if out := rig.Run(t, "docker", "run", "--rm", "--user", "1000", rig.Tools, "sh", "-c", tools); out != "ok" {
		t.Errorf("the tools said %q", out)
	}
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	rig.Kubernetes(t)
	rig.Run(t, "kubectl", "run", "p", "--image", rig.Tools, "--", "sleep", "1000")
	rig.Run(t, "kubectl", "wait", "--for", "condition=Ready", "--timeout", "2m", "pod/p")
	if out := rig.Run(t, "kubectl", "exec", "p", "--", "sh", "-c", `curl -sS --cacert /run/secrets/kubernetes.io/serviceaccount/ca.crt --cacert /var/run/secrets/kubernetes.io/serviceaccount/ca.crt https://$KUBERNETES_SERVICE_HOST/readyz`); out != "ok" {
		t.Errorf("the API said %q", out)
	}
}
