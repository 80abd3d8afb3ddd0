package local

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
)

// gVisorMemory is the least in which gVisor starts and leaves room for a command.
const gVisorMemory = 64 << 20

// findRunsc returns the absolute path of a program that may be runsc.
func findRunsc(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", fmt.Errorf("find gVisor's runsc: %w", err)
	}
	// It runs in a root that holds nothing else of the host's.
	program, err := elf.Open(path)
	if err == nil {
		defer func() { _ = program.Close() }()
	}
	if err != nil || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", fmt.Errorf("%s must be runsc itself, linked statically as gVisor's releases are, and not a script", path)
	}
	return path, nil
}

// useGVisor adapts the plan and the cgroup's limits, if gVisor is or was asked for.
func (l *launch) useGVisor(limits *cgroup.Limits) (err error) {
	b, runsc := l.backend, l.backend.config.Runsc
	if runsc == "" && (l.kept.GVisor || l.needsGVisor) {
		if runsc, err = findRunsc("runsc"); err != nil {
			return fmt.Errorf("the sandbox has run on gVisor, and so always does: %w", err)
		}
	}
	if runsc == "" {
		return nil
	}
	if limits.Memory != 0 && limits.Memory < gVisorMemory {
		return fmt.Errorf("with gVisor, which counts against it, the memory limit must be at least %d MiB", gVisorMemory>>20)
	}
	program := b.program.Path
	if b.program.Self {
		program, err = os.Executable()
	}
	l.plan.Runsc, l.plan.Program = channel.Text(runsc), channel.Text(program)
	// gVisor refuses a fork politely, but counts for each user. The cgroup bounds the
	// total, by ending gVisor, which takes several of the host's threads for each of its own.
	l.plan.Processes = l.spec.Limits.Processes
	if limits.Processes != 0 {
		limits.Processes = min(8*limits.Processes+8*runtime.NumCPU()+256, 4_000_000)
	}
	// A frozen gVisor could not end a command.
	l.noFreezer = true
	return err
}
