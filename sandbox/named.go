package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const recordVersion = 1

// record is what is kept with a named sandbox, beside its files.
type record struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
	// Policy and Manifest are in the formats of their own packages.
	Policy   json.RawMessage `json:"policy,omitempty"`
	Manifest json.RawMessage `json:"manifest,omitempty"`
}

func parseRecord(data []byte) (r record, err error) {
	var head struct{ Version int }
	if json.Unmarshal(data, &head) == nil && head.Version > recordVersion {
		return r, fmt.Errorf("its record has format %d, and this Paddock reads format %d", head.Version, recordVersion)
	}
	if err := json.Unmarshal(data, &r); err != nil || r.Version < 1 {
		return r, errors.Join(errors.New("its record is damaged"), err)
	}
	return r, nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func claim(ctx context.Context, backend Backend, name string, waiting func()) (Claim, error) {
	if len(name) > 64 || !validName.MatchString(name) {
		return nil, fmt.Errorf("%.80q cannot name a sandbox: use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit", name)
	}
	keeper, ok := backend.(Keeper)
	if !ok {
		return nil, unsupported("keep named sandboxes")
	}
	return keeper.Claim(ctx, name, waiting)
}

// claimName takes the sandbox's name, and completes c from what was kept.
func (s *Sandbox) claimName(ctx context.Context, backend Backend, c *Config) (err error) {
	s.claim, err = claim(ctx, backend, c.Name, func() { c.Progress(Progress{Step: "waiting for " + c.Name + ", which is in use"}) })
	if err != nil {
		return err
	}
	switch data := s.claim.Record(); {
	case data != nil:
		s.record, err = parseRecord(data)
	case c.Existing:
		err = ErrNotFound
	}
	if err != nil {
		return fmt.Errorf("sandbox %s: %w", c.Name, err)
	}
	return nil
}

// currentRecord may be called at any time.
func (s *Sandbox) currentRecord() record {
	s.recording.Lock()
	defer s.recording.Unlock()
	return s.record
}

// updateRecord changes the record, and saves that of a named sandbox. After an error
// it is as it was. The first call makes a new name last, so Open makes it at its end.
func (s *Sandbox) updateRecord(change func(*record)) error {
	s.recording.Lock()
	defer s.recording.Unlock()
	if err := s.Err(); err != nil { // the name may be another's by now
		return err
	}
	r := s.record
	change(&r)
	data, err := json.Marshal(r)
	if err == nil && s.claim != nil && !bytes.Equal(data, s.claim.Record()) {
		err = s.claim.Save(data)
	}
	if err == nil {
		s.record = r
	}
	return err
}

// Info describes a named sandbox.
type Info struct {
	Name string
	// Image is empty for the back end's default.
	Image   string
	Created time.Time
	// InUse says that it is open, in this process or another.
	InUse bool
	// Err is why it cannot be opened, if its record cannot be read. It can still be removed.
	Err error
}

// List describes a back end's named sandboxes, sorted by name.
func List(ctx context.Context, backend Backend) ([]Info, error) {
	keeper, ok := backend.(Keeper)
	if !ok {
		return nil, nil
	}
	all, err := keeper.Kept(ctx)
	infos := make([]Info, len(all))
	for i, kept := range all {
		var r record
		if kept.Err == nil {
			r, kept.Err = parseRecord(kept.Record)
		}
		infos[i] = Info{Name: kept.Name, Image: kept.Image, Created: r.Created, InUse: kept.InUse, Err: kept.Err}
	}
	slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return infos, err
}

// Remove deletes a named sandbox with its files. One that is open is an error.
func Remove(ctx context.Context, backend Backend, name string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The guest of an owner that was just killed needs a moment to end.
	c, err := claim(ctx, backend, name, func() { time.AfterFunc(time.Second, func() { cancel(fmt.Errorf("sandbox %s is in use", name)) }) })
	if err != nil {
		return err
	}
	if c.Record() == nil {
		return errors.Join(fmt.Errorf("sandbox %s: %w", name, ErrNotFound), c.Release())
	}
	return errors.Join(c.Discard(), c.Release())
}
