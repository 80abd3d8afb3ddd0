package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// This file furnishes a machine without a system layer, where setups run in the machine itself.

// refetch is prepareManifest for a new machine of a sandbox that is open.
func (s *Sandbox) refetch(ctx context.Context) (f *furnishing, err error) {
	f = &furnishing{s: s, snapshot: s.LastSnapshot()}
	m := s.manifest.whole
	if m == nil {
		return f, nil
	}
	options := s.manifest.options
	options.Progress, options.Restored = func(manifest.Progress) {}, m
	if f.tree, err = m.Fetch(ctx, options); err == nil {
		_, err = f.leaveOutBlocked(ctx)
	}
	if err == nil {
		err = f.planAgain(ctx, m, options, m.Setup())
	}
	return f, err
}

// planAgain prepares for the setups that a snapshot has had.
func (f *furnishing) planAgain(ctx context.Context, m *manifest.Manifest, options manifest.Options, setups []manifest.Setup) (err error) {
	if f.again = setups; len(setups) > 0 {
		f.original, err = original(ctx, m, options)
	}
	return err
}

// fill gives a new machine its files, and returns their stamps. If it has run a setup, it
// leaves the machine at deny-all. After an error the machine must not be used.
func (f *furnishing) fill(ctx context.Context, m *machine, progress func(Progress)) (stamps *snapstore.Stamps, err error) {
	s := f.s
	if len(f.again) > 0 {
		if err := s.unpackTree(ctx, m, f.original); err != nil {
			return nil, err
		}
		if err := s.setUpInside(ctx, m, f.again, progress); err != nil {
			return nil, err
		}
		if err := s.emptyWorkspace(ctx, m); err != nil {
			return nil, fmt.Errorf("empty the workspace after the setup: %w", err)
		}
	}
	if f.snapshot != "" {
		store, err := s.store()
		if err != nil {
			return nil, err
		}
		snap, err := store.Get(ctx, f.snapshot)
		if err == nil {
			stamps, err = s.copyIn(ctx, m, store, snap.Workspace, progress)
		}
		if err != nil {
			return nil, fmt.Errorf("restore snapshot %s: %w", f.snapshot, err)
		}
	}
	if err := s.unpackTree(ctx, m, f.tree); err != nil {
		return nil, err
	}
	return stamps, s.setUpInside(ctx, m, f.fresh, progress)
}

func (s *Sandbox) emptyWorkspace(ctx context.Context, m *machine) error {
	// Folders that are read-only would stop a user who is not root.
	_ = plainMachine{m.Instance, s}.Script(ctx, nil, io.Discard, `chmod -R u+rwX "$0"`, Workspace)
	members, err := m.List(ctx, Workspace)
	for _, member := range members {
		if err == nil {
			err = m.Remove(ctx, Workspace+"/"+member.Name, true)
		}
	}
	return err
}

func (s *Sandbox) setUpInside(ctx context.Context, m *machine, setups []manifest.Setup, progress func(Progress)) error {
	for _, setup := range setups {
		during := *s.wall.state.Load()
		during.Policy, during.Offline = setup.Policy, false
		err := checkEgress(during)
		if err == nil {
			err = s.enforce(ctx, m, &during, true)
		}
		var before strings.Builder
		if err == nil && m.plain {
			err = plainMachine{m.Instance, s}.Script(ctx, nil, writerFunc(func(b []byte) (int, error) {
				if before.Len()+len(b) > maxString {
					return 0, errors.New("the machine has too many processes")
				}
				return before.Write(b)
			}), `echo /proc/[0-9]*`)
		}
		if err != nil {
			return fmt.Errorf("start the setup: %w", err)
		}
		var jobs []Job
		for _, command := range setup.Commands {
			progress(setupStep(command))
			job, err := s.runInside(ctx, m, command, setup)
			if err != nil {
				return err
			}
			jobs = append(jobs, job)
		}
		after := during
		after.Policy = egress.DenyAll()
		if err = s.enforce(ctx, m, &after, false); err == nil {
			err = s.endSetup(ctx, m, jobs, strings.TrimSpace(before.String()))
		}
		if err != nil {
			return fmt.Errorf("end the setup: %w", err)
		}
	}
	return nil
}

func (s *Sandbox) runInside(ctx context.Context, m *machine, command string, setup manifest.Setup) (Job, error) {
	timeout := cmp.Or(setup.Timeout, Limits{}.withDefaults(false).Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, Limits{Timeout: timeout}.exceeded(LimitTimeout))
	defer cancel()
	var job Job
	var status *Status
	var output tail
	cmd, err := s.prepare(setupCommand(command))
	if err == nil {
		job, err = m.Exec(ctx, cmd, false)
	}
	if err == nil {
		status, err = job.Wait(ctx, &output, &output)
	}
	if err != nil {
		return nil, &SetupError{Command: command, Output: output, Err: s.valued(cmp.Or(context.Cause(ctx), err))}
	} else if status.ExitCode != 0 {
		return nil, &SetupError{Command: command, Output: output, Status: *status}
	}
	return job, nil
}

// sweepScript kills each process that it can and that is not in $0, but for itself and its
// ancestors, and fails if new ones keep coming. It starts none.
const sweepScript = `spared=" $0 "; pid=$$
parent() { read -r line <"/proc/$1/stat" || return; set -- ${line##*) }; state=$1 ppid=$2; }
while [ "$pid" -gt 0 ] && parent "$pid"; do spared="$spared/proc/$pid "; pid=$ppid; done
round=0
while [ $((round += 1)) -le 5000 ]; do
	found=
	for dir in /proc/[0-9]*; do
		case $spared in *" $dir "*) continue; esac
		[ -e "$dir/exe" ] || { parent "${dir#/proc/}" && [ "$state" != Z ] && [ "$ppid" != 2 ]; } 2>/dev/null || continue
		kill -9 "${dir#/proc/}" 2>/dev/null && found=1
	done
	[ -z "$found" ] && exit 0
done
echo its processes do not end >&2; exit 1`

// endSetup returns once no process of a setup is left. A provider's Kill may miss those
// that have left their parents, so there all that came after the processes before go too.
func (s *Sandbox) endSetup(ctx context.Context, m *machine, jobs []Job, before string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, job := range jobs {
		if err := job.Kill(ctx); err != nil {
			return err
		}
	}
	if guest, ok := m.Instance.(interface{ EndProcesses(context.Context) error }); ok {
		return guest.EndProcesses(ctx)
	} else if m.plain {
		return plainMachine{m.Instance, s}.Script(ctx, nil, io.Discard, sweepScript, before)
	}
	return nil
}
