package script

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
)

// Causes of a [CodeContinuation] error for a stored continuation.
var (
	// ErrAlreadyResumed means that a resume has finished. [Runner.Inspect] gives its result.
	ErrAlreadyResumed = errors.New("it has already been resumed")
	// ErrResumeInProgress means that another resume is at work on it.
	ErrResumeInProgress = errors.New("it is being resumed elsewhere")
)

// journal is the log of a stored continuation: the paused run, and then what
// each resume did. Only one writer can make the next record, so a resume whose
// place was taken can start no further call. No clocks are compared: a resume
// is dead when its log has stood still for a lease, as the next one watches.
type journal struct {
	vault *vault
	ticket
	first int           // how many of the entries the first record holds
	lease time.Duration // of the claim that stands, or 0
	ended bool

	mu      sync.Mutex // held while writing
	next    int
	unsure  []byte // a record whose Append failed, and which may exist
	lost    atomic.Bool
	stopped chan struct{}
}

func recordPurpose(id string, index int) string {
	return fmt.Sprintf("continuation record %s %d", id, index)
}

// read takes in the records that are new, and reports whether there were any.
func (j *journal) read(ctx context.Context) (bool, error) {
	records, err := j.vault.Store.Read(ctx, j.id, j.next)
	if err != nil {
		return false, err
	}
	if j.next == 0 && len(records) == 0 {
		return false, errors.New("the store does not have it")
	}
	for _, record := range records {
		entries, err := j.vault.open(record, recordPurpose(j.id, j.next))
		if err != nil {
			return false, fmt.Errorf("record %d in the store: %w", j.next, err)
		}
		for _, e := range entries {
			switch e.Kind {
			case ledger.Claim:
				j.lease = min(max(time.Duration(e.Number)*time.Microsecond, 1), maxLease)
			case ledger.Release:
				j.lease = 0
			case ledger.End:
				j.ended = true
			}
		}
		if j.entries = append(j.entries, entries...); j.next == 0 {
			j.first = len(j.entries)
		}
		j.next++
	}
	return len(records) > 0, nil
}

// claim makes this resume the one that proceeds.
func (j *journal) claim(ctx context.Context) error {
	for began := time.Now(); !j.ended && time.Since(began) < j.lease; {
		select {
		case <-time.After(min(j.lease/8, 250*time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
		moved, err := j.read(ctx)
		if err != nil {
			return err
		}
		if moved && j.lease > 0 && !j.ended {
			return ErrResumeInProgress
		}
	}
	if j.ended {
		return ErrAlreadyResumed
	}
	return j.write(ctx, ledger.Entry{Kind: ledger.Claim, Number: j.vault.Lease.Microseconds()})
}

// write appends one record. After an error the record is tried again before the next.
func (j *journal) write(ctx context.Context, entries ...ledger.Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.lost.Load() {
		return ErrResumeInProgress
	}
	index := j.next
	if j.unsure != nil {
		index++
	}
	record, err := j.vault.seal(entries, recordPurpose(j.id, index))
	if err == nil && j.unsure != nil {
		err = j.put(ctx, j.unsure)
	}
	if err != nil {
		return notWritten{err}
	}
	return j.put(ctx, record)
}

// notWritten wraps an error after which the entries are in no record, even an unsure one.
type notWritten struct{ error }

func (e notWritten) Unwrap() error { return e.error }

func (j *journal) put(ctx context.Context, record []byte) error {
	if time.Since(j.expires) > 30*time.Minute { // the log, and the proof that this is its writer, may soon be deleted
		return notWritten{errors.New("the continuation has expired")}
	}
	again := j.unsure != nil
	j.unsure = record
	made, err := j.vault.Store.Append(ctx, j.id, j.next, record, j.expires)
	if err == nil && !made && again {
		var there [][]byte
		there, err = j.vault.Store.Read(ctx, j.id, j.next)
		made = len(there) > 0 && bytes.Equal(there[0], record)
	}
	if err != nil {
		return err
	}
	if !made {
		j.lost.Store(true)
		return ErrResumeInProgress
	}
	j.next, j.unsure = j.next+1, nil
	return nil
}

// beat shows that the resume is alive until ctx ends. If another takes its
// place all the same, it calls lost.
func (j *journal) beat(ctx context.Context, lost func()) {
	j.stopped = make(chan struct{})
	go func() {
		defer close(j.stopped)
		ticker := time.NewTicker(j.vault.Lease / 5)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if errors.Is(j.write(ctx, ledger.Entry{Kind: ledger.Beat}), ErrResumeInProgress) {
				lost()
				return
			}
		}
	}()
}

// note adds to the run's ledger, which only a run that can pause needs.
func (r *run) note(e ledger.Entry) {
	if r.runner.vault != nil {
		r.entries = append(r.entries, e)
	}
}

// persist makes the ledger durable, if the run is a stored continuation.
func (r *run) persist() *Error {
	if r.journal == nil || r.persisted == len(r.entries) {
		return nil
	}
	if err := r.writeJournal(r.ctx, ledger.Entry{Kind: ledger.Clock, Number: r.elapsed().Microseconds()}); err != nil {
		if r.ctx.Err() != nil {
			return r.expired()
		}
		return journalError(err)
	}
	return nil
}

func (r *run) writeJournal(ctx context.Context, last ...ledger.Entry) error {
	err := r.journal.write(ctx, slices.Concat(r.entries[r.persisted:], last)...)
	if !errors.As(err, new(notWritten)) {
		r.persisted = len(r.entries)
	}
	return err
}

func journalError(err error) *Error {
	if errors.Is(err, ErrResumeInProgress) {
		return newError(CodeContinuation, err, "this resume was silent for too long, and another has taken its place")
	}
	return newError(CodeContinuation, err, "the resume cannot be recorded, so it stops, and can be taken up again: %v", err)
}

// closingContext lets a run that has ended write its last records.
func (r *run) closingContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(r.caller), 10*time.Second)
}
