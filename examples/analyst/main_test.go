package main

import (
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const cell = `
import collections, csv, glob
import matplotlib.pyplot as plt
units = collections.Counter()
for name in glob.glob("data/*.csv"):
    for row in csv.DictReader(open(name)):
        units[row["region"]] += int(row["units"])
plt.bar(list(units), list(units.values()))
plt.savefig("chart.png")
print("%s sold %d" % units.most_common(1)[0])`

func TestAnalyst(t *testing.T) {
	localtest.Backend(t)
	testkit.Need(t, exec.Command("/usr/bin/python3", "-c", "import matplotlib").Run() == nil, "matplotlib in /usr")
	bucket := blobtest.S3(t)
	bucket.Put(t, "2025/january.csv", []byte("region,units\nNorth,5\nSouth,7\n"))
	bucket.Put(t, "2025/february.csv", []byte("region,units\nNorth,9\nSouth,1\n"))
	bucket.Put(t, "2024/december.csv", []byte("region,units\nSouth,100\n"))
	model := modeltest.New(t, func(req modeltest.Request) modeltest.Reply {
		if req.Turn() == 0 {
			return modeltest.Use("run_code", map[string]any{"language": "python", "code": cell})
		}
		return modeltest.Say(req.Last().Results[0].Text)
	})

	cmd := exec.Command(testkit.Build(t, "examples/analyst"), "-provider", "anthropic", "-model", "m", "-base-url", model.BaseURL("anthropic"),
		"-bucket", bucket.Source.Bucket, "-prefix", "2025/", "-endpoint", bucket.Source.Endpoint, "Which region sold most?")
	cmd.Dir, cmd.Env = t.TempDir(), append(append(os.Environ(), bucket.Env...), "PADDOCK_HOME="+localtest.Config(t).Dir, "ANTHROPIC_API_KEY="+modeltest.Key)
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "North sold 14") {
		t.Fatalf("%v: %s", err, out)
	}
	chart, err := os.Open(filepath.Join(cmd.Dir, "chart.png"))
	if err != nil {
		t.Fatal(err)
	}
	defer chart.Close()
	if _, err := png.Decode(chart); err != nil {
		t.Error(err)
	}
}
