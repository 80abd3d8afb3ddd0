// Package audit is each tenant's log of what was done and decided.
//
// Records wait in memory and are written in batches, so a killed server loses those of
// its last moment, and never more than its buffer holds.
package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	maxDetail = 32 << 10
	maxName   = 256 // of an action or a subject
	// recordCost is what a record counts for in a buffer or a page, beside its detail.
	recordCost = 512
)

// limits differ only in tests.
type limits struct {
	// buffer is the bytes of unwritten records at which Egress waits. Record waits at
	// twice that, so that no sandbox's traffic holds up the API.
	buffer int
	// linger is how long a record waits for others to share its transaction.
	linger time.Duration
	// poll is how often a follower looks for other servers' records.
	poll time.Duration
	// rows are kept of each action of each tenant, so one action cannot push out another.
	rows int
	age  time.Duration
}

var usual = limits{buffer: 4 << 20, linger: 50 * time.Millisecond, poll: 2 * time.Second, rows: 100_000, age: 90 * 24 * time.Hour}

var errClosed = errors.New("the audit log is closed")

// Log is safe for concurrent use.
type Log struct {
	limits
	st      *state.State
	work    chan struct{} // there are records to write
	hurry   chan struct{} // and someone waits for that
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu             sync.Mutex
	queue          []entry
	held           int           // the cost of the records that are queued or being written
	taken, written uint64        // counts of records
	failure        error         // of the latest write, if that failed
	progress       chan struct{} // closed and replaced after each write
	news           map[string]chan struct{}
}

// Open returns the log, which must be closed.
func Open(ctx context.Context, st *state.State) (*Log, error) { return open(ctx, st, usual) }

func open(ctx context.Context, st *state.State, limits limits) (*Log, error) {
	if err := st.Migrate(ctx, "audit", schema); err != nil {
		return nil, err
	}
	l := &Log{
		limits: limits, st: st, work: make(chan struct{}, 1), hurry: make(chan struct{}, 1),
		progress: make(chan struct{}), news: map[string]chan struct{}{},
	}
	l.life, l.end = context.WithCancel(context.Background())
	l.workers.Go(l.writeAll)
	l.workers.Go(l.sweepAll)
	return l, nil
}

// Record notes what a caller did. The caller's Key.ID is empty for the server's own acts.
// The action is one of a fixed few, such as sandbox.create.
//
// It waits only while the buffer is full. It fails for as long as writes do, though it
// then still keeps the record for a later try if there is room.
func (l *Log) Record(by route.Caller, action, subject string, detail any) error {
	return l.add(entry{kind: kind{by.Tenant, action}, key: by.ID, subject: subject}, detail, 2*l.buffer)
}

// Egress notes a decision of a sandbox's firewall. It waits and fails as Record does.
func (l *Log) Egress(tenant, sandbox string, r egress.Record) error {
	return l.add(entry{kind: kind{tenant, "egress"}, subject: sandbox}, r, l.buffer)
}

func (l *Log) add(e entry, detail any, room int) (err error) {
	if e.detail, err = encode(detail); err != nil {
		return fmt.Errorf("the audit record of %s: %w", e.action, err)
	}
	e.time, e.action, e.subject = time.Now().UnixMilli(), storable(e.action), storable(e.subject)
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.held >= room && l.failure == nil && l.life.Err() == nil {
		l.await(l.life)
	}
	if l.life.Err() != nil {
		return errClosed
	} else if l.held < room {
		l.queue, l.held, l.taken = append(l.queue, e), l.held+e.cost(), l.taken+1
		signal(l.work)
	}
	return l.failure
}

// Sync returns once all that has been recorded is in the database.
func (l *Log) Sync(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for wanted := l.taken; l.written < wanted; l.await(ctx) {
		if l.failure != nil {
			return l.failure
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// await gives up l.mu until a write has ended, or ctx has.
func (l *Log) await(ctx context.Context) {
	progress := l.progress
	l.mu.Unlock()
	defer l.mu.Lock()
	signal(l.hurry)
	select {
	case <-progress:
	case <-ctx.Done():
	}
}

// Close writes what is left.
func (l *Log) Close() error {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.workers.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if lost := l.taken - l.written; lost > 0 {
		return fmt.Errorf("%d records are lost: %w", lost, l.failure)
	}
	return nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// encode returns JSON that every database takes as text, or "" for no detail.
func encode(detail any) (string, error) {
	if detail == nil {
		return "", nil
	}
	data, err := json.Marshal(detail)
	if len(data) > maxDetail { // the start may double when it is quoted
		data, err = json.Marshal(map[string]any{"truncated": true, "bytes": len(data), "start": string(data[:maxDetail/4])})
	}
	return strings.ToValidUTF8(string(data), "\ufffd"), err
}

// storable leaves out what PostgreSQL would refuse, since that would fail a whole batch.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxName)], "\x00", "\ufffd"), "\ufffd")
}
