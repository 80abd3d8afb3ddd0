package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// plainMachine is an instance as package exectree wants it.
type plainMachine struct {
	Instance
	s *Sandbox
}

func (p plainMachine) Frozen() bool {
	m := p.s.machine()
	return m != nil && m.pauser != nil && p.s.Paused()
}

func (p plainMachine) Script(ctx context.Context, input func(io.Writer) error, output io.Writer, script string, args ...string) error {
	if p.Frozen() {
		return ErrPaused
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	job, err := p.Exec(ctx, Command{Args: append([]string{"/bin/sh", "-c", script}, args...), Dir: "/"}, input != nil)
	if err != nil {
		return err
	}
	fed := make(chan error, 1)
	go func() {
		var refused error
		err := feedScript(job, input, &refused)
		if err != nil {
			stop(err)
		}
		fed <- cmp.Or(err, refused)
	}()
	var complaint tail
	status, err := job.Wait(ctx, writerFunc(func(b []byte) (int, error) {
		if _, err := output.Write(b); err != nil {
			stop(err)
		}
		return len(b), nil
	}), &complaint)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		_ = job.Kill(killing) // there is an error already
	} else if status == nil || status.ExitCode != 0 {
		err = fmt.Errorf("a command of Paddock's failed in the sandbox: %s", complaint.printable())
	}
	return cmp.Or(err, <-fed)
}

// feedScript returns the errors of input itself. Those of the job go to refused, since its status may say why.
func feedScript(job Job, input func(io.Writer) error, refused *error) error {
	if input == nil {
		return nil
	}
	w := bufio.NewWriterSize(writerFunc(func(b []byte) (n int, _ error) {
		for *refused == nil && n < len(b) {
			var more int
			more, *refused = job.Write(b[n:min(len(b), n+1<<20)])
			n += more
		}
		return n, *refused
	}), 1<<20)
	err := input(w)
	if err == nil {
		err = w.Flush()
	}
	if err != nil && *refused == nil {
		return err
	}
	_ = job.Close()
	return nil
}

func (p plainMachine) Entry(ctx context.Context, path string, follow bool) (fstree.Entry, error) {
	info, err := p.Stat(ctx, path, follow)
	return info.entry(), err
}

func (p plainMachine) Entries(ctx context.Context, path string) ([]fstree.Entry, error) {
	infos, err := p.List(ctx, path)
	entries := make([]fstree.Entry, len(infos))
	for i, info := range infos {
		entries[i] = info.entry()
	}
	return entries, err
}

func (i FileInfo) entry() fstree.Entry {
	e := fstree.Entry{Path: i.Name, Mode: unixMode(i.Mode), ModTime: fstree.Nanos(i.ModTime)}
	switch i.Mode.Type() {
	case 0:
		e.Kind, e.Size = fstree.File, i.Size
	case fs.ModeDir:
		e.Kind = fstree.Dir
	case fs.ModeSymlink:
		e.Kind, e.Target = fstree.Symlink, i.Target
	case fs.ModeNamedPipe:
		e.Kind = fstree.FIFO
	}
	return e
}

func unixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
