package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/internal/tasklog"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// history is the name of a task's snapshots, which no sandbox can have.
func history(task string) string { return "task:" + task }

func storeOr(given *snapshot.Store, traits native.Traits) (store *snapstore.Store, err error) {
	if given == nil {
		given, err = traits.Store()
	}
	return (*snapstore.Store)(given), err
}

// Inspect reads a task, also while it runs. Here and in [List] and [Remove], a nil store
// is the default one in PADDOCK_HOME.
func Inspect(ctx context.Context, store *snapshot.Store, name string) (*Result, error) {
	s, err := storeOr(store, native.Traits{})
	if err = errors.Join(err, native.CheckName(name)); err != nil {
		return nil, err
	}
	j, err := openJournal(ctx, s, name)
	if err == nil && j.prompt == "" {
		err = ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("task %s: %w", name, err)
	}
	return j.result(ctx, s, name)
}

// List returns the names of the tasks in a store, sorted.
func List(ctx context.Context, store *snapshot.Store) ([]string, error) {
	s, err := storeOr(store, native.Traits{})
	if err != nil {
		return nil, err
	}
	return tasklog.Names(ctx, s.Blobs())
}

// Remove deletes a task's conversation and the snapshots of its steps, but not its
// sandbox. A run of it ends at its next step, with [ErrConflict].
func Remove(ctx context.Context, store *snapshot.Store, name string) error {
	s, err := storeOr(store, native.Traits{})
	if err = errors.Join(err, native.CheckName(name)); err != nil {
		return err
	}
	existed, err := tasklog.New(s.Blobs(), name).Remove(ctx)
	if err == nil {
		var snapshots []string
		if snapshots, err = s.Forget(ctx, history(name)); err == nil && !existed && len(snapshots) == 0 {
			err = ErrNotFound
		}
	}
	if err != nil {
		return fmt.Errorf("task %s: %w", name, err)
	}
	return nil
}

// forgetIfRemoved deletes the snapshots that a run has saved since its task was removed.
func forgetIfRemoved(ctx context.Context, store *snapstore.Store, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTime)
	defer cancel()
	exists, err := tasklog.New(store.Blobs(), name).Exists(ctx)
	if err == nil && !exists {
		_, err = store.Forget(ctx, history(name))
	}
	return err
}

// result is never nil. With an error it lacks the changes.
func (j *journal) result(ctx context.Context, store *snapstore.Store, name string) (res *Result, err error) {
	res = &Result{
		Name: name, Status: StatusUnfinished, Prompt: j.prompt, Snapshot: j.snapshot,
		Turns: j.turns, Usage: j.usage, Messages: j.messages, Updated: j.updated,
	}
	switch {
	case j.completed:
		res.Status, res.Answer = StatusCompleted, j.messages[len(j.messages)-1].Text
	case j.waits():
		res.Status = StatusInterrupted
		for _, q := range j.parked.Questions {
			res.Interruptions = append(res.Interruptions, script.Interruption{ID: q.ID, Function: q.Function, Arguments: q.Arguments, Payload: q.Payload})
		}
	}
	if j.snapshot == j.origin {
		return res, nil
	}
	if res.Changes, err = (*snapshot.Store)(store).Changes(ctx, j.origin, j.snapshot); err != nil {
		return res, fmt.Errorf("list the changes of task %s: %w", name, err)
	}
	res.Changes = slices.DeleteFunc(res.Changes, func(c snapshot.Change) bool { return strings.HasPrefix(c.Path+"/", scratch+"/") })
	return res, nil
}
