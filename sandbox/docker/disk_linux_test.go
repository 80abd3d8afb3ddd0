package docker_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
)

func overDisk(t *testing.T, sb *sandbox.Sandbox, script string) *sandbox.Result {
	t.Helper()
	res, err := sb.Run(t.Context(), sandbox.Shell(script))
	isDiskLimit(t, script, err)
	return res
}

func isDiskLimit(t *testing.T, what string, err error) {
	t.Helper()
	if limit, ok := errors.AsType[*sandbox.LimitError](err); !ok || limit.Limit != sandbox.LimitDisk {
		t.Fatalf("%s: got %v, want the disk limit", what, err)
	}
}

// Each writer would end by itself, long after the limit, so a lack of one does no harm.
func TestDiskIsMeasured(t *testing.T) {
	forEachUser(t, func(t *testing.T, b *docker.Backend, _ bool) {
		config := sandbox.Config{Name: "measured", Home: "/home/agent", Limits: sandbox.Limits{Disk: 8 << 20}}
		sb := open(t, b, config)
		const repeat, megabyte = "for i in $(seq 300); do %; sleep 0.1; done; echo finished", "head -c 1M /dev/zero"
		for _, writer := range []struct{ before, each string }{
			{"", megabyte + " >>big"},
			{"", "touch $(seq -f $i-%g 300)"},
			{"exec 3>deleted; rm deleted", megabyte + " >&3"},
			{"mkdir locked; exec 3>locked/big; chmod 0 locked", megabyte + " >&3"},
		} {
			script := "mkdir /tmp/w; cd /tmp/w\n" + writer.before + "\n" + strings.Replace(repeat, "%", writer.each, 1)
			if res := overDisk(t, sb, script); res.Signal != sandbox.SIGKILL || len(res.Stdout) > 0 {
				t.Errorf("%s: it ended by itself", script)
			}
			sh(t, sb, "chmod -R u+rwx /tmp/w; rm -r /tmp/w")
		}

		// Neither a second name nor a second mount counts twice, and a hole does not count.
		// The files that come and go make the guest add up.
		sh(t, sb, "head -c 5M /dev/zero >kept; ln kept again; truncate -s 1G /tmp/sparse; for i in 1 2 3 4 5 6; do "+megabyte+" >brief; rm brief; done")
		must(t, sb.Close())

		sb = open(t, b, config)
		if res := overDisk(t, sb, "head -c 12M /dev/zero >more"); res.ExitCode == 0 {
			t.Error("a brief command counts as a success")
		}
		equal(t, "what can be read while it is over", sh(t, sb, "wc -c <kept"), "5242880")
		sh(t, sb, "rm more")
		must(t, sb.WriteFile(t.Context(), "fits", make([]byte, 1<<20)))

		// Too many files from the host fail their call, and harm no process.
		many := t.TempDir()
		for i := range 1000 {
			must(t, os.WriteFile(filepath.Join(many, strconv.Itoa(i)), nil, 0o600))
		}
		sh(t, sb, "sleep 1000 >/dev/null 2>&1 & echo $! >pid")
		isDiskLimit(t, "an upload", sb.Upload(t.Context(), many, "many"))
		sh(t, sb, "rm -r many; kill $(cat pid)")
		must(t, sb.Destroy(t.Context()))
	})
}
