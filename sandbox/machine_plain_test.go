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
