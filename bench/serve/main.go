// Command serve measures paddock serve: scripts over HTTP beside the npm package run in
// process, E2B's client beside the same calls from Go, and a long mixed load. Start it
// with: bench/run serve
//
// The programs paddock and paddock-guest must be beside this one.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
)

var (
	only     = flag.String("only", "", "a regular expression that selects among: scripts, e2b, mixed")
	duration = flag.Duration("mixed", 10*time.Minute, "how long the mixed load lasts")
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
	home, url, key string
	server         *exec.Cmd
}

func run() (err error) {
	selected, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	b := &bench{key: "e2b_" + state.NewID(20)}
	if b.home, err = os.MkdirTemp("", "paddock-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.home)) }()
	if err := b.start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Process.Signal(syscall.SIGTERM), b.server.Wait()) }()
	fmt.Println("| Work | Paddock | Beside | Ratio | Target |\n|---|---:|---:|---:|---:|")
	for _, row := range []struct {
		name    string
		measure func() error
	}{{"scripts", b.scripts}, {"e2b", b.e2b}, {"mixed", b.mixed}} {
		if selected.MatchString(row.name) {
			if err := row.measure(); err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	return nil
}

func (b *bench) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	b.server = exec.Command(filepath.Join(filepath.Dir(self), "paddock"), "serve", "--listen", "127.0.0.1:0", "--log-level", "warn")
	b.server.Env = append(os.Environ(), "PADDOCK_HOME="+b.home, "PADDOCK_API_KEY="+b.key)
	b.server.Stderr = os.Stderr
	stdout, err := b.server.StdoutPipe()
	if err = errors.Join(err, b.server.Start()); err != nil {
		return err
	}
	_, err = fmt.Fscanf(bufio.NewReader(stdout), "Paddock is serving at %s", &b.url)
	return err
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func verdict(target string, met bool) string {
	if !met {
		return target + ", missed"
	}
	return target
}
