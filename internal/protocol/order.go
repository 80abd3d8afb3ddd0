package protocol

import (
	"math"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// Kind says what a frame holds.
type Kind byte

// Hello keeps its number and its layout in every version.
const (
	Hello Kind = iota + 1
	Call
	Import
	Log
	Clock
	Idle
	Done
	Failed

	kindStart
	kindTurn
	kindAbandon
)

// Language says how a source is read.
type Language byte

// The languages.
const (
	Detect Language = iota
	JavaScript
	TypeScript
)

// Start describes a run. A [Turn] follows it.
type Start struct {
	Source    string
	Language  Language
	Input     []byte // a wire value
	Seed      [32]byte
	Functions []Function
	Loader    bool
	Limits    Limits
	// Readings are given to the program before the live clock is.
	Readings []Reading
	// SeenLogs is the number of console entries that an earlier attempt reported.
	SeenLogs int
}

// Function is a host function, as the worker knows it.
type Function struct {
	Name string
	Sync bool
}

// Limits are those that the worker applies, to say where a program broke them.
// The host does not rely on that.
type Limits struct {
	Memory, Depth, Calls       int
	Arguments, Result, Console int
}

func (l *Limits) fields() [6]*int {
	return [...]*int{&l.Memory, &l.Depth, &l.Calls, &l.Arguments, &l.Result, &l.Console}
}

// Reading is a value of a clock, in milliseconds, and how often in a row it was read.
type Reading struct {
	Value int64
	Count int
}

// writeReadings writes readings as differences.
func writeReadings(w *wire.Writer, readings []Reading) {
	w.Count(len(readings))
	var last int64
	for _, reading := range readings {
		w.Varint(reading.Value - last)
		w.Count(reading.Count)
		last = reading.Value
	}
}

// readReadings is the reverse of writeReadings.
func readReadings(r *wire.Reader) (readings []Reading) {
	var last int64
	for n := r.Count(); n > 0 && !r.Bad; n-- {
		last += r.Varint()
		count := r.Count()
		r.Bad = r.Bad || count == 0
		readings = append(readings, Reading{last, count})
	}
	return readings
}

// Turn lets the program go on.
type Turn struct {
	// Budget is how long the worker may compute.
	Budget time.Duration
	// Elapsed is the time for which the run has been active. Timers follow it.
	Elapsed time.Duration
	// Epoch is the calendar time, in milliseconds, at which Elapsed was zero.
	Epoch int64
	// Spin invites the worker to poll briefly for the next turn: a core is free.
	Spin   bool
	Events []Event
	// Open lists the calls that wait for a person's answer.
	Open []int
}

// Event is the outcome of a call or, if Timer is set, the firing of the first timer.
type Event struct {
	Timer    bool
	Call     int  // calls and imports are numbered together, from 0
	Sync     bool // the program takes it when it makes the call, whatever its place
	Rejected bool
	Value    []byte // a wire value
}

// SendStart buffers s.
func (c *Conn) SendStart(s *Start) {
	w := c.begin(kindStart)
	w.Text(s.Source)
	w.Byte(byte(s.Language))
	w.Bytes(s.Input)
	w.Bytes(s.Seed[:])
	w.Count(len(s.Functions))
	for _, f := range s.Functions {
		w.Text(f.Name)
		writeBool(w, f.Sync)
	}
	writeBool(w, s.Loader)
	for _, limit := range s.Limits.fields() {
		w.Count(*limit)
	}
	writeReadings(w, s.Readings)
	w.Count(s.SeenLogs)
	c.end()
}

// SendTurn buffers t.
func (c *Conn) SendTurn(t *Turn) {
	w := c.begin(kindTurn)
	w.Varint(int64(t.Budget))
	w.Varint(int64(t.Elapsed))
	w.Varint(t.Epoch)
	writeBool(w, t.Spin)
	w.Count(len(t.Events))
	for _, e := range t.Events {
		writeBool(w, e.Timer)
		w.Count(e.Call)
		writeBool(w, e.Sync)
		writeBool(w, e.Rejected)
		w.Bytes(e.Value)
	}
	writeCounts(w, t.Open)
	c.end()
}

// SendAbandon buffers the order, in place of a Turn, to drop the run unanswered.
func (c *Conn) SendAbandon() {
	c.begin(kindAbandon)
	c.end()
}

// ReadStart waits for a run.
func (c *Conn) ReadStart() (*Start, error) {
	kind, r, err := c.frame(math.MaxUint32)
	if err != nil {
		return nil, err
	}
	if kind != kindStart {
		return nil, Violation("message %d where a run should start", kind)
	}
	s := &Start{Source: r.Text(), Language: Language(r.Byte()), Input: slices.Clone(r.Bytes())}
	copy(s.Seed[:], r.Bytes())
	s.Functions = make([]Function, r.Count())
	for i := range s.Functions {
		s.Functions[i] = Function{r.Text(), readBool(&r)}
	}
	s.Loader = readBool(&r)
	for _, limit := range s.Limits.fields() {
		*limit = r.Count()
	}
	s.Readings, s.SeenLogs = readReadings(&r), r.Count()
	return s, nil
}

// ReadTurn waits for a turn and stores it in t. It returns false if the run is abandoned.
func (c *Conn) ReadTurn(t *Turn) (bool, error) {
	kind, r, err := c.frame(math.MaxUint32)
	if err != nil || kind == kindAbandon {
		return false, err
	}
	if kind != kindTurn {
		return false, Violation("message %d in place of a turn", kind)
	}
	r.Buf = slices.Clone(r.Buf) // events may outlast the next read
	*t = Turn{time.Duration(r.Varint()), time.Duration(r.Varint()), r.Varint(), readBool(&r), t.Events[:0], nil}
	for range r.Count() {
		t.Events = append(t.Events, Event{readBool(&r), r.Count(), readBool(&r), readBool(&r), r.Bytes()})
	}
	t.Open = readCounts(&r)
	return true, nil
}
