package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/patch"
)

// patchLog is outside the workspace, so that it is in no diff of it.
// A machine without our guest may have no place for it but /tmp.
const patchLog, plainPatchLog = "/var/lib/paddock/patches", "/tmp/.paddock-patches"

// Patch is a patch that has been applied.
type Patch struct {
	// ID counts from 1 in each sandbox.
	ID   int
	Time time.Time
	// Files has an item for each section of the patch, in order.
	Files  []PatchedFile
	Undone bool
}

// PatchedFile is what a patch does to a file.
type PatchedFile struct {
	Op PatchOp
	// Path is relative to the workspace, with links resolved. From is set for a move.
	Path, From string
	// Added and Removed count lines of text.
	Added, Removed int
}

// PatchOp is what a patch does to one file.
type PatchOp string

// The operations.
const (
	PatchAdd    PatchOp = "add"
	PatchUpdate PatchOp = "update"
	PatchDelete PatchOp = "delete"
	PatchMove   PatchOp = "move"
)

// PatchReason is the kind of a [PatchError].
type PatchReason string

// The reasons.
const (
	PatchSyntax    PatchReason = "syntax"    // the patch cannot be read
	PatchMismatch  PatchReason = "mismatch"  // a hunk or a path does not fit what is there
	PatchAmbiguous PatchReason = "ambiguous" // a hunk fits in several places
	PatchExists    PatchReason = "exists"    // a file that it makes is there already
	PatchMissing   PatchReason = "missing"   // a file that it changes, or the patch to undo, is not there
	PatchOutside   PatchReason = "outside"   // a path leaves the workspace
	PatchChanged   PatchReason = "changed"   // a file changed meanwhile, or since the patch to undo
	PatchLimit     PatchReason = "limit"     // the patch or a file is too large
)

// PatchError says why a patch was not applied or undone, in words that the model
// which wrote it can act on. No file has changed.
type PatchError struct {
	Reason PatchReason
	err    error
}

func (e *PatchError) Error() string { return e.err.Error() }

// ApplyPatch changes files in the workspace as a V4A patch ("*** Begin Patch") or a
// unified diff says, and logs that for [Sandbox.UndoPatch]. It waits for other calls
// that change files, but not for running processes.
//
// It changes all the files or none, also if the disk fills or the context ends. If
// the sandbox or the host ends in the middle, the next Open of a named sandbox puts
// the files back. A patch may have 16 MiB, and a file 32 MiB.
//
// A result beside an error means that the patch was applied, and the snapshot after it failed.
func (s *Sandbox) ApplyPatch(ctx context.Context, text string) (*Patch, error) {
	return s.patchStep(ctx, func(w patch.Workspace) (*patch.Entry, error) { return w.Apply(ctx, text) })
}

// CheckPatch returns what ApplyPatch would do, or its error, and changes nothing.
func (s *Sandbox) CheckPatch(ctx context.Context, text string) ([]PatchedFile, error) {
	changes, err := patching(ctx, s, func(w patch.Workspace) ([]patch.Change, error) { return w.Check(ctx, text) })
	return patchedFiles(changes), err
}

// UndoPatch puts back all the files of a logged patch, or none if the content or mode
// of any has changed since. An id of zero means the latest patch that is not undone.
func (s *Sandbox) UndoPatch(ctx context.Context, id int) (*Patch, error) {
	return s.patchStep(ctx, func(w patch.Workspace) (*patch.Entry, error) { return w.Undo(ctx, id) })
}

// Patches returns the log, oldest first: the last 100 patches, or as many as take
// 64 MiB with their old contents. It is kept in the sandbox, whose code can change
// it, so it is no audit trail.
func (s *Sandbox) Patches(ctx context.Context) ([]Patch, error) {
	entries, err := patching(ctx, s, func(w patch.Workspace) ([]patch.Entry, error) { return w.Entries(ctx) })
	var patches []Patch
	for i := range entries {
		patches = append(patches, *patchOf(&entries[i]))
	}
	return patches, err
}

// recoverPatch takes back a patch that was cut short, before the sandbox is in use.
// A failure must not lock its owner out, and shows at the next patch or snapshot.
func (s *Sandbox) recoverPatch(ctx context.Context) {
	s.snaps.midPatch.Store(s.patchWorkspace(s.machine()).Recover(ctx) != nil)
}

func (s *Sandbox) patchWorkspace(m *machine) patch.Workspace {
	log := patchLog
	if m.plain {
		log = plainPatchLog
	}
	return patch.Workspace{FS: patchFolder{s, m, Workspace}, Log: patchFolder{s, m, log}, Root: Workspace}
}

func (s *Sandbox) patchStep(ctx context.Context, work func(patch.Workspace) (*patch.Entry, error)) (*Patch, error) {
	var on *machine
	entry, err := patching(ctx, s, func(w patch.Workspace) (*patch.Entry, error) {
		on = w.FS.(patchFolder).m
		return work(w)
	})
	if err != nil {
		return nil, err
	}
	return patchOf(entry), s.tell(s.afterStep(ctx, on, nil))
}

func patching[T any](ctx context.Context, s *Sandbox, work func(patch.Workspace) (T, error)) (v T, err error) {
	err = s.alone(ctx, func(m *machine) (err error) {
		s.snaps.patching.Lock()
		defer s.snaps.patching.Unlock()
		if err := s.Err(); err != nil { // its last snapshot may have begun
			return err
		}
		v, err = work(s.patchWorkspace(m))
		s.snaps.midPatch.Store(err != nil)
		return err
	})
	if errors.Is(err, patch.ErrRollback) {
		return v, err
	}
	for _, kind := range []struct {
		err    error
		reason PatchReason
	}{
		{patch.ErrChanged, PatchChanged}, {patch.ErrSyntax, PatchSyntax}, {patch.ErrMismatch, PatchMismatch}, {patch.ErrAmbiguous, PatchAmbiguous},
		{patch.ErrExists, PatchExists}, {patch.ErrMissing, PatchMissing}, {patch.ErrNotLogged, PatchMissing}, {patch.ErrOutside, PatchOutside}, {patch.ErrLimit, PatchLimit},
	} {
		if errors.Is(err, kind.err) {
			return v, &PatchError{kind.reason, err}
		}
	}
	return v, err
}

func patchOf(e *patch.Entry) *Patch {
	return &Patch{e.ID, e.Time, patchedFiles(e.Changes), e.Undone}
}

func patchedFiles(changes []patch.Change) (files []PatchedFile) {
	for _, c := range changes {
		files = append(files, PatchedFile{PatchOp(c.Op), c.Path, c.From, c.Added, c.Removed})
	}
	return files
}
