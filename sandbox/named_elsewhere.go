package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/names"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// This file is about names on the back ends that do not keep them: those are their snapshots.

func keeperOf(backend Backend) native.Keeper {
	traits := traitsOf(backend)
	if traits.Keeper != nil {
		return traits.Keeper
	}
	return names.Book{Traits: traits}
}

// inStore reports whether the sandbox has a name whose record must be in its snapshots.
func (s *Sandbox) inStore() bool {
	_, ok := s.claim.(*names.Claim)
	return ok
}

// onlySnapshots reports whether its name has no files but those.
func (s *Sandbox) onlySnapshots() bool { return s.inStore() && s.traits.Holder == nil }

// noted returns the record that was last saved on this machine, even if its files are gone.
func noted(c native.Claim) ([]byte, error) {
	if own, ok := c.(*names.Claim); ok {
		return own.Noted()
	}
	return c.Record(), nil
}

// checkStore keeps a name that has no history in the store from starting anew, empty and
// under another policy, if this machine knows that it has one in another.
func (s *Sandbox) checkStore(ctx context.Context, store *snapstore.Store) error {
	data, _ := noted(s.claim)
	r, _ := parseRecord(data)
	if r.Copy.Store == "" {
		return nil
	}
	identities, err := store.Identities(ctx)
	if err == nil && !slices.Contains(identities, r.Copy.Store) {
		err = errors.New("its snapshots are in another store: name that store, or remove the sandbox")
	}
	return err
}

// publishRecord adds a step to the name's history if its record differs from the last one's,
// so that whoever opens the name next, wherever, finds the policy.
func (s *Sandbox) publishRecord(ctx context.Context) error {
	if !s.inStore() {
		return nil
	}
	s.snaps.mu.Lock()
	defer s.snaps.mu.Unlock()
	store, err := s.store()
	if err = errors.Join(err, s.Err()); err != nil {
		return err
	}
	steps, err := store.History(ctx, s.name)
	if err != nil {
		return err
	} else if len(steps) == 0 {
		return nil // the name has been removed, or has moved to this store: the next snapshot has the record
	}
	head, r := steps[len(steps)-1], s.currentRecord()
	if !r.Copy.leads(head) {
		return fmt.Errorf("%w: %s has snapshot %s", ErrConflict, s.name, head.ID)
	}
	snap, err := store.Get(ctx, head.ID)
	if err != nil {
		return err
	}
	if meta, err := r.meta(); err != nil || bytes.Equal(meta, snap.Meta) {
		return err
	}
	stale := s.snaps.stale
	defer func() { s.snaps.stale = stale }()
	return s.derive(ctx, false)
}

// keptInStore adds the names of the back end's own store to those that this machine has notes of.
func keptInStore(ctx context.Context, book names.Book) ([]native.Kept, error) {
	all, err := book.Kept(ctx)
	if err != nil {
		return nil, err
	}
	own, err := book.Store()
	if err != nil {
		return nil, err
	}
	store := (*snapstore.Store)(own)
	heads, err := store.Heads(ctx)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(k native.Kept) bool {
		r, _ := parseRecord(k.Record)
		headed := slices.ContainsFunc(heads, func(head snapstore.Step) bool { return head.Name == k.Name })
		return k.Err == nil && !r.Copy.OtherStore && (headed || book.Holder == nil)
	})
	for _, head := range heads {
		if native.CheckName(head.Name) != nil || slices.ContainsFunc(all, func(k native.Kept) bool { return k.Name == head.Name }) {
			continue
		}
		k := native.Kept{Name: head.Name, InUse: book.InUse(head.Name)}
		k.Record, k.Err = recordAt(ctx, store, head)
		all = append(all, k)
	}
	return all, nil
}

// recordAt returns the record of a name's step, as a copy that was built from it would have it.
func recordAt(ctx context.Context, store *snapstore.Store, step snapstore.Step) ([]byte, error) {
	snap, err := store.Get(ctx, step.ID)
	if err != nil {
		return nil, err
	}
	r, err := recordOf(snap, record{Version: recordVersion, Created: snap.Time})
	if err != nil {
		return nil, err
	}
	r.Copy.Head = step.ID
	return json.Marshal(r)
}
