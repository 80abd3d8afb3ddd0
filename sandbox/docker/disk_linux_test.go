package docker_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
)

func overDisk(t *testing.T, sb *sandbox.Sandbox, script string) *sandbox.Result {
	t.Helper()
	res, err := sb.Run(t.Context(), sandbox.Shell(script))
	if limit, ok := errors.AsType[*sandbox.LimitError](err); !ok || limit.Limit != sandbox.LimitDisk {
		t.Fatalf("%s: got %v, want the disk limit", script, err)
	}
	return res
}

// Each writer would end by itself, long after the limit, so a lack of one does no harm.
func TestDiskIsMeasured(t *testing.T) {
	forEachUser(t, func(t *testing.T, b *docker.Backend, _ bool) {
		config := sandbox.Config{Name: "measured", Home: "/home/agent", Limits: sandbox.Limits{Disk: 8 << 20}}
		sb := open(t, b, config)
		const repeat, megabyte = "for i in $(seq 300); do %; sleep 0.1; done", "head -c 1M /dev/zero"
		for _, writer := range []struct{ before, each string }{
			{"", megabyte + " >>big"},
			{"", "touch $(seq -f $i-%g 300)"},
			{"exec 3>deleted; rm deleted", megabyte + " >&3"},
			{"mkdir locked; exec 3>locked/big; chmod 0 locked", megabyte + " >&3"},
		} {
			script := "mkdir /tmp/w; cd /tmp/w\n" + writer.before + "\n" + strings.Replace(repeat, "%", writer.each, 1)
			if res := overDisk(t, sb, script); res.Signal != sandbox.SIGKILL {
				t.Errorf("%s: it ended by itself", script)
			}
			sh(t, sb, "chmod -R u+rwx /tmp/w; rm -r /tmp/w")
		}

		// Neither a second name nor a second mount counts twice, and a hole does not count.
		// The files that come and go make the guest add up.
		sh(t, sb, "head -c 5M /dev/zero >kept; ln kept again; truncate -s 1G /tmp/sparse; for i in 1 2 3 4 5 6; do "+megabyte+" >brief; rm brief; done")
		must(t, sb.Close())

		sb = open(t, b, config)
		overDisk(t, sb, strings.Replace(repeat, "%", "[ $i -gt 4 ] || "+megabyte+" >>more; touch $i", 1))
		equal(t, "what can be read while it is over", sh(t, sb, "wc -c <kept"), "5242880")
		sh(t, sb, "rm kept again")
		must(t, sb.WriteFile(t.Context(), "fits", make([]byte, 1<<20)))
		must(t, sb.Destroy(t.Context()))
	})
}
