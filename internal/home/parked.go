package home

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/script"
)

const (
	parkedDir = "runs"
	// parkedLife is a day longer than the continuation in a record lasts.
	parkedLife = 8 * 24 * time.Hour
	maxLogs    = 64 << 10
)

var runID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// IsRunID reports whether s has the form of a run's id.
func IsRunID(s string) bool { return runID.MatchString(s) }

// Parked is a paused run that is kept under its id, so that whoever started it
// can learn its outcome without ever holding its continuation.
type Parked struct {
	ID string `json:"-"`
	// State is what the continuation holds. [LoadParked] sets it.
	State *script.PausedRun `json:"-"`

	// Continuation is that of the latest pause. Once used up, it leads to the outcome.
	Continuation string `json:"continuation"`
	// Logs are those of the whole run, which a continuation does not keep.
	Logs []script.Log `json:"logs,omitempty"`
	// Setback is the error of a resume that left the run waiting, such as a timeout.
	Setback string `json:"setback,omitempty"`
}

func parkedRecord(id string) Record { return Record(parkedDir + "/" + id) }

// Note takes in the result of a run or a resume.
func (p *Parked) Note(res *script.Result) {
	p.Logs, p.Setback = append(p.Logs, res.Logs...), ""
	for i, size := len(p.Logs)-1, 0; i > 0; i-- {
		if size += len(p.Logs[i].Text) + 1; size > maxLogs && i > 1 {
			p.Logs = append([]script.Log{{Level: "warn", Text: "(earlier output was dropped)"}}, p.Logs[i:]...)
			break
		}
	}
	switch res.Status {
	case script.StatusInterrupted:
		p.ID, p.Continuation = res.RunID, res.Continuation
	case script.StatusFailed:
		p.Setback = res.Error.Error()
	}
}

// Save writes the run down.
func (p *Parked) Save() error { return parkedRecord(p.ID).Write(p) }

// Update notes and saves the result of a resume, unless another resume had its turn.
func (p *Parked) Update(res *script.Result) error {
	if res.Error != nil && (errors.Is(res.Error, script.ErrAlreadyResumed) || errors.Is(res.Error, script.ErrResumeInProgress)) {
		return nil
	}
	p.Note(res)
	return p.Save()
}

// LoadParked returns a run at its latest pause, whoever has resumed it since it
// was saved. If State.Resumed is set, that is how the run ended.
func LoadParked(ctx context.Context, runner *script.Runner, id string) (*Parked, error) {
	p, err := &Parked{ID: id}, fs.ErrNotExist
	if IsRunID(id) {
		err = parkedRecord(id).Read(p)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("no run is parked under that id, or it has expired")
	}
	for err == nil {
		if p.State, err = runner.Inspect(ctx, p.Continuation, ""); err != nil {
			break
		}
		next := p.State.Resumed
		if next == nil || next.Status != script.StatusInterrupted {
			return p, nil
		}
		p.Continuation, p.Setback = next.Continuation, ""
	}
	return nil, fmt.Errorf("run %s: %w", id, err)
}

// ParkedIDs lists the parked runs, ended ones included, and deletes the expired.
func ParkedIDs() (ids []string, err error) {
	dir, err := Dir()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(dir, parkedDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		id := strings.TrimSuffix(entry.Name(), ".json")
		switch info, err := entry.Info(); {
		case err != nil || !IsRunID(id):
		case time.Since(info.ModTime()) > parkedLife:
			parkedRecord(id).Remove()
		default:
			ids = append(ids, id)
		}
	}
	return ids, err
}
