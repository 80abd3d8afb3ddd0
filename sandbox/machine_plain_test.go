package sandbox_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// careless has a Kill that ends nothing, once its command has exited.
type careless struct{ *bare }

type carelessJob struct{ sandbox.Job }

func (c careless) Exec(ctx context.Context, cmd sandbox.Command, input bool) (sandbox.Job, error) {
	job, err := c.bare.Exec(ctx, cmd, input)
	return carelessJob{job}, err
}

func (carelessJob) Kill(context.Context) error { return nil }

func TestSetupInTheMachineFailsClosed(t *testing.T) {
	t.Parallel()
	p, dir := newProvider(t), t.TempDir()
	p.dress = func(shown *bare, _ sandbox.Spec) sandbox.Instance { return careless{shown} }
	ok(t, os.WriteFile(filepath.Join(dir, "install"), []byte("echo owner > ~/ran; setsid sleep 70009 >/dev/null 2>&1 &"), 0o644))
	m, err := sandbox.ParseManifest([]byte(`{entries: {install: {type: local_file, src: install}}, setup: [sh install]}`), dir)
	ok(t, err)
	sb := localtest.OpenOn(t, p, sandbox.Config{Manifest: m, Fetch: sandbox.FetchConfig{HostPaths: true}})
	localtest.Sh(t, sb, "echo 'echo workload > ~/ran' > install")
	ok(t, errors.Join(sb.Pause(t.Context()), sb.Resume(t.Context())))
	prints(t, sb, "cat ~/ran; cat /proc/[0-9]*/cmdline | grep -c '[7]0009'; true", "owner\n0\n")

	ok(t, errors.Join(sb.Pause(t.Context()), os.Remove(filepath.Join(dir, "install"))))
	says(t, sb.Resume(t.Context()), "setup again", "install")
}

// watched notes the scripts and reads with which its files are fetched. Without gnu, its find and tar lack GNU's options.
type watched struct {
	*bare
	gnu     bool
	fetches *atomic.Int32
}

func (w watched) Exec(ctx context.Context, cmd sandbox.Command, input bool) (sandbox.Job, error) {
	if script := strings.Join(cmd.Args, " "); strings.Contains(script, "tar -c") {
		w.fetches.Add(1)
	}
	if cmd.Dir == "/" && !w.gnu {
		cmd.Args[2] = strings.NewReplacer("-printf", "-unknown", "--null", "--unknown").Replace(cmd.Args[2])
	}
	return w.bare.Exec(ctx, cmd, input)
}

func (w watched) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	w.fetches.Add(1)
	return w.bare.Open(ctx, path)
}

func TestPlainSnapshots(t *testing.T) {
	t.Parallel()
	for _, gnu := range []bool{false, true} {
		p, fetches := newProvider(t), new(atomic.Int32)
		p.dress = func(shown *bare, _ sandbox.Spec) sandbox.Instance { return watched{shown, gnu, fetches} }
		var c sandbox.Config
		if gnu {
			testkit.Need(t, os.Geteuid() == 0, "root, for a workspace that is not in memory")
			c.Limits = sandbox.Limits{Memory: 128 << 20, Disk: 256 << 20}
		}
		sb := localtest.OpenOn(t, p, c)
		localtest.Sh(t, sb, "mkdir -p a/b; printf one > a/b/f; ln -s b/f a/link; touch -d @1 a/b/f")
		checkpoint := func() {
			_, err := sb.Checkpoint(t.Context())
			ok(t, err)
		}
		if checkpoint(); gnu {
			testkit.Eventually(t, "a snapshot fetches no file", func() bool {
				time.Sleep(200 * time.Millisecond)
				fetches.Store(0)
				checkpoint()
				return fetches.Load() == 0
			})
		}
		localtest.Sh(t, sb, "printf two > a/b/f; touch -d @1 a/b/f")
		ok(t, errors.Join(sb.Pause(t.Context()), sb.Resume(t.Context())))
		prints(t, sb, "cat a/link; stat -c %Y a/b/f", "two1\n")
	}
}

func TestPlainPauser(t *testing.T) {
	t.Parallel()
	p, ctx := newProvider(t), t.Context()
	p.dress = func(shown *bare, _ sandbox.Spec) sandbox.Instance {
		return struct {
			*bare
			sandbox.Pauser
		}{shown, shown.Instance.(sandbox.Pauser)}
	}
	sb := localtest.OpenOn(t, p, sandbox.Config{Name: "frozen"})
	ok(t, errors.Join(sb.Pause(ctx), sb.WriteFile(ctx, "a/file", []byte("one"))))
	info, err := sb.Snapshot(ctx)
	ok(t, errors.Join(err, sb.WriteFile(ctx, "a/file", []byte("two")), sb.Close()))
	prints(t, localtest.OpenOn(t, p, sandbox.Config{From: info.ID}), "cat a/file", "one")
	prints(t, localtest.OpenOn(t, p, sandbox.Config{Name: "frozen"}), "cat a/file", "two")
}

// The setup has its policy in each machine, and the workload only ever the sandbox's.
func TestPolicyAcrossMachines(t *testing.T) {
	t.Parallel()
	m, err := sandbox.ParseManifest([]byte(`setup: {policy: {allow: [setup.test]}, commands: [getent hosts setup.test]}`), "")
	ok(t, err)
	const reached = "for host in setup one two; do getent hosts $host.test >/dev/null && echo $host; done; true"
	for _, offline := range []bool{false, true} {
		want := func(host string) string { return map[bool]string{false: host + "\n"}[offline] }
		c := sandbox.Config{Manifest: m, Egress: egresstest.Config(t, "allow: [one.test]", nil)}
		c.Egress.Offline = offline
		sb := localtest.OpenOn(t, newProvider(t), c)
		prints(t, sb, reached, want("one"))
		ok(t, errors.Join(sb.Pause(t.Context()), sb.SetPolicy(egresstest.Policy(t, "allow: [two.test]"))))
		info, err := sb.Snapshot(t.Context())
		if ok(t, errors.Join(err, sb.Resume(t.Context()))); !info.Pinned {
			t.Error("a snapshot that was asked for in a pause is not pinned")
		}
		prints(t, sb, reached, want("two"))
		ok(t, sb.SetPolicy(c.Egress.Policy))
		prints(t, sb, reached, want("one"))
	}
}
