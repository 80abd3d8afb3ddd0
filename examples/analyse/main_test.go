package main

import (
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestAnalyse(t *testing.T) {
	localtest.Backend(t)
	cmd := exec.Command(testkit.Build(t, "examples/analyse"))
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PADDOCK_HOME="+localtest.Config(t).Dir)
	out, err := cmd.CombinedOutput()
	const want = `region  units  revenue
West    125    1258.5
South   98     1137
North   61     945.5
best month: 2025-03 (1102.50)
`
	rest, ok := strings.CutPrefix(string(out), want)
	if err != nil || !ok {
		t.Fatalf("%v: %s", err, out)
	}
	testkit.Need(t, !strings.HasPrefix(rest, "no chart"), "matplotlib in /usr")
	chart, err := os.Open(filepath.Join(cmd.Dir, "revenue.png"))
	if err != nil {
		t.Fatal(err)
	}
	defer chart.Close()
	if _, err := png.Decode(chart); err != nil {
		t.Error(err)
	}
}
