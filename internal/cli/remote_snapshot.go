package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/snapshot"
)

const minIDPrefix = 6

// snapshotID finds what a ref stands for, since the server takes only whole ids. A
// sandbox there is not saved after each command: if current is set, its name stands for
// its files as they are now.
func (r remote) snapshotID(ctx context.Context, ref string, current bool) (string, error) {
	missing := fmt.Errorf("%w: %.130q", snapshot.ErrNotFound, ref)
	if ref == "" {
		return "", missing
	} else if api.IsSnapshotID(ref) {
		return ref, nil
	}
	sb, err := r.Sandbox(ref).Get(ctx)
	if err != nil && !client.Is(err, api.NotFound) {
		return "", err
	}
	all, err := r.Snapshots(ctx, sb.ID)
	switch {
	case err != nil:
		return "", err
	case sb.ID != "" && current && (sb.State != api.Paused || len(all) == 0): // a crash stops one without saving it
		saved, err := r.Sandbox(sb.ID).Snapshot(ctx, true)
		return saved.ID, err
	case sb.ID != "" && len(all) > 0:
		return all[len(all)-1].ID, nil
	}
	all = slices.DeleteFunc(all, func(s api.Snapshot) bool { return len(ref) < minIDPrefix || !strings.HasPrefix(s.ID, ref) })
	if len(all) == 0 {
		return "", missing
	} else if len(all) > 1 {
		return "", fmt.Errorf("%q is the start of several snapshots' ids", ref)
	}
	return all[0].ID, nil
}

func (r remote) listSnapshots(ctx context.Context, of string, asJSON bool) error {
	all, err := r.Snapshots(ctx, of)
	if err != nil {
		return err
	}
	sandboxes, err := r.Sandboxes(ctx)
	if err != nil {
		return err
	}
	names := map[string]string{}
	for _, sb := range sandboxes {
		names[sb.ID] = sb.Name
	}
	list := make([]snapshot.Info, len(all))
	for i, s := range all {
		list[i] = snapshot.Info{ID: s.ID, Parent: s.Parent, Name: cmp.Or(names[s.Sandbox], s.Sandbox), Time: s.Time, Pinned: s.Pinned, Entries: s.Entries, Bytes: s.Bytes, Stored: s.Stored}
	}
	return printSnapshots(list, asJSON)
}

func (r remote) rollback(ctx context.Context, name, ref string, discard bool) error {
	id, err := r.snapshotID(ctx, ref, ref != name)
	if err != nil {
		return err
	}
	sb, err := r.Sandbox(name).Rollback(ctx, api.Rollback{Snapshot: id, Discard: discard})
	reportNotices(sb, true)
	reportPrevious(name, sb.Previous)
	return err
}

// comparison takes a sandbox's name, or two snapshots.
func (r remote) comparison(ctx context.Context, args []string, since string) (of client.Comparison, err error) {
	if of.Sandbox = args[0]; len(args) == 2 {
		since = args[0]
		of.Snapshot, err = r.snapshotID(ctx, args[1], true)
	}
	if err == nil && since != "" {
		of.Since, err = r.snapshotID(ctx, since, len(args) == 2 || since != args[0])
	}
	return of, err
}

func (r remote) importSnapshot(ctx context.Context, source string, keepOwners bool) (id string, err error) {
	var body io.ReadCloser = os.Stdin
	if source != "-" {
		if stat, statErr := os.Stat(source); statErr == nil && stat.IsDir() {
			body = tarball(ctx, source, "")
		} else if body, err = os.Open(source); err != nil {
			return "", err
		}
		defer func() { err = errors.Join(err, body.Close()) }()
	}
	saved, err := r.Import(ctx, body, keepOwners)
	return saved.ID, err
}
