package home

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/script"
)

const (
	heldDir  = "held"
	heldPoll = 100 * time.Millisecond
	// heldSilence is how long after its holder's last sign of life a request counts as gone.
	heldSilence = 10 * time.Second
)

// Held is a request that a live process holds until a person answers it. Its id has
// the form of a run's.
type Held struct {
	ID           string              `json:"-"`
	Expires      time.Time           `json:"expires"`
	Interruption script.Interruption `json:"interruption"`
}

// ErrNotHeld is the error for a request that does not wait, or no longer.
var ErrNotHeld = errors.New("the request no longer waits: it was answered or withdrawn, or has expired")

func heldRecord(id string) Record   { return Record(heldDir + "/" + id) }
func answerRecord(id string) Record { return heldRecord(id) + ".answer" }

// Hold lists an interruption, tells its id, and waits for an answer until ctx ends.
func Hold(ctx context.Context, in script.Interruption, listed func(id string)) (answer script.Value, err error) {
	var random [16]byte
	rand.Read(random[:])
	id := hex.EncodeToString(random[:])
	expires, _ := ctx.Deadline()
	path, err := heldRecord(id).path()
	if err == nil {
		err = heldRecord(id).Write(Held{Expires: expires, Interruption: in})
	}
	if err != nil {
		return answer, err
	}
	defer answerRecord(id).Remove()
	defer heldRecord(id).Remove()
	listed(id)
	for poll := time.Tick(heldPoll); ; {
		select {
		case <-ctx.Done():
			return answer, ctx.Err()
		case now := <-poll:
			if err := answerRecord(id).Read(&answer); !errors.Is(err, fs.ErrNotExist) {
				return answer, err
			}
			_ = os.Chtimes(path, now, now) // it is gone once someone is answering
		}
	}
}

// LoadHeld returns a request that waits, or [ErrNotHeld].
func LoadHeld(id string) (*Held, error) {
	path, err := heldRecord(id).path()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); !IsRunID(id) || err != nil || time.Since(info.ModTime()) > heldSilence {
		return nil, ErrNotHeld
	}
	h := &Held{ID: id}
	if err = heldRecord(id).Read(h); errors.Is(err, fs.ErrNotExist) {
		err = ErrNotHeld
	}
	return h, err
}

// Answer returns once the holder has the answer. Of several at once, one is given.
func (h *Held) Answer(answer any) error {
	path, err := heldRecord(h.ID).path()
	if err != nil {
		return err
	}
	if os.Remove(path) != nil {
		return ErrNotHeld
	}
	if err := answerRecord(h.ID).Write(answer); err != nil {
		return err
	}
	defer answerRecord(h.ID).Remove()
	for start := time.Now(); time.Since(start) < heldSilence; time.Sleep(heldPoll / 4) {
		if errors.Is(answerRecord(h.ID).Read(new(any)), fs.ErrNotExist) {
			return nil
		}
	}
	return ErrNotHeld
}

// AllHeld returns the requests that wait, and deletes what dead holders left long ago.
func AllHeld() (all []*Held, err error) {
	dir, err := Dir()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(dir, heldDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if h, err := LoadHeld(strings.TrimSuffix(entry.Name(), ".json")); err == nil {
			all = append(all, h)
		} else if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			os.Remove(filepath.Join(dir, heldDir, entry.Name()))
		}
	}
	return all, err
}
