package kubernetes_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox/kubernetes"
)

func TestBadConfig(t *testing.T) {
	dir := t.TempDir()
	empty, file := filepath.Join(dir, "empty"), filepath.Join(dir, "kubeconfig")
	for name, text := range map[string]string{
		empty: "",
		file:  "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("KUBECONFIG", file)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for want, c := range map[string]kubernetes.Config{
		"no cluster is named":        {Kubeconfig: empty},
		"nowhere":                    {Kubeconfig: filepath.Join(dir, "nowhere")},
		`"other" does not exist`:     {Context: "other"},
		`namespace "a/../b"`:         {Namespace: "a/../b"},
		"share to reserve is NaN":    {Reserve: math.NaN()},
		"share to reserve is 2":      {Reserve: 2},
		"warm pods is -1":            {Warm: -1},
		"schedule timeout is -1s":    {ScheduleTimeout: -time.Second},
		"start timeout is 2h":        {StartTimeout: 2 * time.Hour},
		"asks for windows nodes":     {NodeSelector: map[string]string{"kubernetes.io/os": "windows"}},
		`":NoSchedule" has no key`:   {Tolerations: []string{":NoSchedule"}},
		`"a=b:Never" must be NoSche`: {Tolerations: []string{"a=b:Never"}},
	} {
		if _, err := kubernetes.New(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
