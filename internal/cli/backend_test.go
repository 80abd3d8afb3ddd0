package cli_test

import (
	"strings"
	"testing"
)

func TestFlagsMustFitTheBackend(t *testing.T) {
	for _, c := range []struct{ variable, args, want string }{
		{"", "exec --root true", "--root does not apply to the local back end"},
		{"", "exec --backend docker --gvisor true", "--gvisor does not apply to the docker back end"},
		{"docker", "exec --backend e2b --guest-image g true", "--guest-image does not apply to the e2b back end"},
		{"kubernetes", "exec --pull true", "--pull does not apply to the kubernetes back end"},
		{"kubernetes", "exec --runtime-class= true", "--runtime-class is empty"},
		{"kubernetes", "exec --pull-secret a --pull-secret= true", "--pull-secret is empty"},
		{"kubernetes", "exec --node-selector pool true", `"pool": write KEY=VALUE`},
		{"kubernetes", "exec --node-selector a=1 --node-selector a=2 true", "each key once"},
		{"docker", "exec --toleration a true", "--toleration does not apply"},
		{"", "serve --schedule-timeout 1m", "--schedule-timeout does not apply"},
		{"moon", "exec true", "PADDOCK_BACKEND: it must be one of: local, docker, kubernetes, e2b"},
		{"docker", "sandbox ls --namespace n", "--namespace does not apply to the docker back end"},
		{"docker", "sandbox prune", "keeps no layers"},
		{"", "sandbox cp --root a:b c", "--root does not apply"},
		{"", "snapshot create --root a", "--root does not apply"},
		{"", "snapshot diff --root a", "--root does not apply"},
		{"", "patch --root a", "--root does not apply"},
		{"", "doctor --runtime-class r", "--runtime-class does not apply"},
		{"", "exec --e2b-accept domains true", "--e2b-accept does not apply to the local back end"},
		{"docker", "serve --warm 1", "--warm does not apply to the docker back end"},
	} {
		s := newShell(t)
		s.env = []string{"PADDOCK_HOME=" + s.dir, "PADDOCK_BACKEND=" + c.variable,
			"DOCKER_HOST=unix://" + s.dir + "/absent", "KUBECONFIG=" + s.dir + "/absent", "E2B_API_KEY="}
		if got := s.run("", strings.Fields(c.args)...); got.status != 2 || !strings.Contains(got.stderr, c.want) {
			t.Errorf("%s: got %#v, want a usage error with %q", c.args, got, c.want)
		}
	}
}
