// Command sandbox measures local sandboxes beside bubblewrap, os/exec and the npm
// package @anthropic-ai/sandbox-runtime. Start it with: bench/run sandbox
//
// Each time is the median of its samples, and the two sides take turns sample by
// sample. Sandboxes have the default limits and the firewall. The programs paddock
// and paddock-guest must be beside this one.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

var (
	only = flag.String("only", "", "a regular expression that selects among: create, command, cli, idle, churn")
	srt  = flag.String("srt", "bench/peer/node_modules/.bin/srt", "the program of sandbox-runtime")
)

var ctx = context.Background()

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type bench struct {
	backend *local.Backend
	home    string
}

func run() (err error) {
	selected, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	var b bench
	if b.home, err = os.MkdirTemp("", "paddock-bench-"); err != nil {
		return err
	}
	if b.backend, err = local.New(local.Config{Dir: b.home}); err != nil {
		return err
	}
	defer func() {
		closeErr := b.backend.Close()
		_, pruneErr := b.backend.Prune(context.Background())
		err = errors.Join(err, closeErr, pruneErr, os.RemoveAll(b.home))
	}()
	if err := b.cycle(); err != nil { // the first makes the base layer
		return err
	}
	fmt.Println("| Work | Paddock | Peer | Ratio | Target |\n|---|---:|---:|---:|---:|")
	for _, row := range []struct {
		name    string
		measure func() error
	}{{"create", b.create}, {"command", b.command}, {"cli", b.cli}, {"idle", b.idle}, {"churn", b.churn}} {
		if selected.MatchString(row.name) {
			if err := row.measure(); err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	return nil
}

func runTrue(sb *sandbox.Sandbox) error {
	res, err := sb.Run(ctx, sandbox.Command{Args: []string{"true"}})
	if err == nil && res.ExitCode != 0 {
		err = fmt.Errorf("true gave status %d", res.ExitCode)
	}
	return err
}

func (b bench) cycle() error {
	sb, err := sandbox.Open(ctx, b.backend, sandbox.Config{})
	if err != nil {
		return err
	}
	return errors.Join(runTrue(sb), sb.Close())
}

// program runs one with both outputs collected, as Sandbox.Run does.
func program(env []string, args ...string) func() error {
	return func() error {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
		_, err := cmd.Output()
		if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
			return fmt.Errorf("%s: %w: %s", args[0], err, exit.Stderr)
		}
		return err
	}
}

// race returns the median times in milliseconds, after a tenth as many turns to warm up.
func race(samples int, ours, theirs func() error) (a, b float64, err error) {
	var times [2][]float64
	for i := -samples/10 - 1; i < samples; i++ {
		for side, work := range []func() error{ours, theirs} {
			start := time.Now()
			if err := work(); err != nil {
				return 0, 0, err
			}
			if i >= 0 {
				times[side] = append(times[side], time.Since(start).Seconds()*1000)
			}
		}
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	return times[0][samples/2], times[1][samples/2], nil
}

func verdict(target string, met bool) string {
	if !met {
		return target + ", missed"
	}
	return target
}

func compare(work, peer string, most float64, samples int, ours, theirs func() error) error {
	a, b, err := race(samples, ours, theirs)
	if err == nil {
		fmt.Printf("| %s | %.3g ms | %s %.3g ms | %.3g | %s |\n", work, a, peer, b, a/b, verdict(fmt.Sprint("at most ", most), a/b <= most))
	}
	return err
}

func (b bench) create() error {
	return compare("create, `true` and close, from Go", "bubblewrap", 3, 200, b.cycle, program(nil,
		"bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
		"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "/usr/bin/true"))
}

func (b bench) command() error {
	sb, err := sandbox.Open(ctx, b.backend, sandbox.Config{})
	if err != nil {
		return err
	}
	err = compare("`true` in a live sandbox", "`os/exec`", 2, 3000, func() error { return runTrue(sb) }, program(nil, "/usr/bin/true"))
	return errors.Join(err, sb.Close())
}

func (b bench) cli() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return compare("`paddock exec -- true`", "`srt true`", 0.2, 25,
		program([]string{"PADDOCK_HOME=" + b.home}, filepath.Join(filepath.Dir(self), "paddock"), "exec", "--", "true"),
		program([]string{"HOME=" + b.home}, *srt, "true"))
}
