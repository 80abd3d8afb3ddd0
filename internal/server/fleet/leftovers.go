package fleet

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// Files are removed only for a known reason. That they have no row is none: the
// server may have been started with the wrong database, or with an old backup.

const (
	// tombstoneLife is how long a replica has to learn that a sandbox whose files it has was deleted.
	tombstoneLife = 30 * 24 * time.Hour
	// A tenant keeps the results of this many setups, for this long.
	keptSetups, setupLife = 50, 7 * 24 * time.Hour
)

func (f *Fleet) unfinished(name ...string) string {
	return filepath.Join(append([]string{f.state.Dir, "unfinished"}, name...)...)
}

func named(storeName string) Info {
	tenant, _, _ := strings.Cut(storeName, ".")
	return Info{Tenant: tenant, Sandbox: api.Sandbox{ID: SandboxOf(storeName)}}
}

// removeUnfinished deletes the sandboxes whose creation a crash cut short.
func (f *Fleet) removeUnfinished(ctx context.Context) error {
	marks, err := os.ReadDir(f.unfinished())
	if errors.Is(err, fs.ErrNotExist) {
		return os.Mkdir(f.unfinished(), 0o700)
	}
	for _, mark := range marks {
		i := named(mark.Name())
		err := f.state.Get(ctx, []any{new(int)}, `SELECT 1 FROM paddock_sandboxes WHERE id = $1`, i.ID)
		if errors.Is(err, state.ErrNoRows) && i.ID != "" {
			err = f.remove(ctx, i)
		}
		if f.logged("remove a sandbox that was never finished", i.ID, err); err == nil {
			os.Remove(f.unfinished(mark.Name()))
		}
	}
	return err
}

// removeDeleted deletes this replica's files of the sandboxes that others have deleted.
func (f *Fleet) removeDeleted(ctx context.Context) error {
	kept, err := sandbox.List(ctx, f.c.Backend)
	for _, sb := range kept {
		if i := named(sb.Name); !sb.InUse && f.state.Get(ctx, []any{new(int)}, `SELECT 1 FROM paddock_deleted_sandboxes WHERE id = $1`, i.ID) == nil {
			err = errors.Join(err, f.remove(ctx, i))
		}
	}
	_, trimErr := f.state.Exec(ctx, `DELETE FROM paddock_deleted_sandboxes WHERE deleted < $1`, after(-tombstoneLife).UnixMilli())
	return errors.Join(err, trimErr)
}

// tidy frees what nothing needs any more.
func (f *Fleet) tidy() {
	f.mu.Lock()
	stores := maps.Clone(f.stores)
	f.mu.Unlock()
	ctx, cancel := context.WithTimeout(f.life, 10*time.Minute)
	defer cancel()
	var err error
	if f.c.Replica.ID != "" {
		err = f.removeDeleted(ctx)
	}
	for _, store := range stores {
		err = errors.Join(err, forgetSetups(ctx, store), (*snapstore.Store)(store).CollectEvery(ctx, time.Hour))
	}
	if err != nil && ctx.Err() == nil {
		f.c.Logger.Error("could not free the space of what was deleted", "error", err)
	}
}

// forgetSetups bounds the cached results of setups, which no route shows or deletes.
func forgetSetups(ctx context.Context, store *snapshot.Store) error {
	names, err := store.Names(ctx)
	var setups []snapshot.Info
	for name, id := range names {
		if strings.HasPrefix(name, "setup:") {
			info, _ := store.Get(ctx, id) // One that cannot be read counts as the oldest.
			setups = append(setups, snapshot.Info{Name: name, Time: info.Time})
		}
	}
	slices.SortFunc(setups, func(a, b snapshot.Info) int { return b.Time.Compare(a.Time) })
	for n, setup := range setups {
		if n >= keptSetups || time.Since(setup.Time) > setupLife {
			_, forgetErr := store.Forget(ctx, setup.Name)
			err = errors.Join(err, forgetErr)
		}
	}
	return err
}
