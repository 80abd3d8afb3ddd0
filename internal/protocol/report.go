package protocol

import (
	"errors"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// MaxText bounds each text in a report, apart from console output.
const MaxText = 8 << 10

// None stands for no call and for no timer.
const None = -1

// Level is the severity of a console entry.
type Level byte

// Levels names the levels by the console methods that have them.
var Levels = [...]string{"log", "info", "warn", "error", "debug"}

// Cause is why a run failed, as far as a worker may say.
type Cause byte

// The causes.
const (
	Syntax Cause = iota
	Exception
	OutOfTime
	OutOfMemory
	OverLimit
	Unserializable
	Unawaited
	Stalled
	Diverged
	BadRequest
	causeCount
)

// Failure is the end of a run that gave no value.
type Failure struct {
	Cause                Cause
	Name, Message, Stack string
	Line, Column         int
	// Call is the call whose error the program let through, or None.
	Call int
}

// Report is a message from a worker. Its Kind says which fields are set.
type Report struct {
	Kind Kind

	Version  int       // Hello
	Function int       // Call: an index into Start.Functions
	Value    []byte    // Call: an array of arguments; Done: the result
	Size     int       // the size of Value as limits count it; set by the reader
	Text     string    // Hello: why the worker cannot start; Import: the module; Log: the entry
	Level    Level     // Log
	Readings []Reading // Clock

	Blocked int   // Idle: the synchronous call that the program waits for, or None
	Timer   int64 // Idle: the Elapsed, in milliseconds, at which the first timer is due, or None
	Racing  bool  // Idle: a Promise.race or Promise.any is undecided, or may yet be made of pending calls
	Outrun  []int // Idle: those of Turn.Open that the program has given up on

	Failure    Failure // Failed
	PeakMemory int     // Idle, Done, Failed
	Retire     bool    // Idle, Done, Failed: the process has grown, and should not be kept
}

// SendReport buffers m.
func (c *Conn) SendReport(m *Report) {
	w := c.begin(m.Kind)
	switch m.Kind {
	case Hello:
		w.Count(m.Version)
		w.Text(m.Text)
	case Call:
		w.Count(m.Function)
		w.Bytes(m.Value)
	case Import:
		w.Text(m.Text)
	case Log:
		w.Byte(byte(m.Level))
		w.Text(m.Text)
	case Clock:
		writeReadings(w, m.Readings)
	case Idle:
		w.Count(m.Blocked + 1)
		w.Count(int(m.Timer + 1))
		writeBool(w, m.Racing)
		writeCounts(w, m.Outrun)
	case Done:
		w.Bytes(m.Value)
	case Failed:
		f := &m.Failure
		w.Byte(byte(f.Cause))
		for _, text := range []string{f.Name, f.Message, f.Stack} {
			w.Text(Shorten(text, MaxText))
		}
		w.Count(f.Line)
		w.Count(f.Column)
		w.Count(f.Call + 1)
	}
	if m.Kind >= Idle {
		w.Count(m.PeakMemory)
		writeBool(w, m.Retire)
	}
	c.end()
}

// Shorten returns s as valid UTF-8 of at most limit bytes, ending in an
// ellipsis if it was cut. The limit is at least 3.
func Shorten(s string, limit int) string {
	if s = strings.ToValidUTF8(s, "\uFFFD"); len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len("…")], "") + "…"
}

// ReadReport waits for a report and stores it in m. The worker may be hostile:
// whatever is returned has a known kind, valid text and values, sizes within
// limits, and shares no memory with the connection.
func (c *Conn) ReadReport(m *Report, limits *Limits) error {
	kind, r, err := c.frame(max(limits.Arguments, limits.Result, limits.Console, 3*limits.Calls) + 4*MaxText)
	if err != nil {
		return err
	}
	*m = Report{Kind: kind}
	text := func(limit int) string {
		b := r.Bytes()
		r.Bad = r.Bad || len(b) > limit
		return strings.ToValidUTF8(string(b), "?")
	}
	switch kind {
	case Hello:
		m.Version, m.Text = r.Count(), text(MaxText)
	case Call:
		m.Function = r.Count()
		if err = m.readValue(&r, limits.Arguments); err == nil && wire.Tag(m.Value[0]) != wire.Array {
			err = errors.New("the arguments are no list")
		}
	case Import:
		m.Text = text(MaxText)
	case Log:
		m.Level, m.Text = Level(r.Byte()), text(limits.Console+MaxText)
		r.Bad = r.Bad || int(m.Level) >= len(Levels)
	case Clock:
		m.Readings = readReadings(&r)
		r.Bad = r.Bad || len(m.Readings) == 0
	case Idle:
		m.Blocked, m.Timer, m.Racing = r.Count()-1, int64(r.Count())-1, readBool(&r)
		m.Outrun = readCounts(&r)
		r.Bad = r.Bad || m.Timer > 1<<42 // keeps time.Duration from overflowing
	case Done:
		err = m.readValue(&r, limits.Result)
	case Failed:
		m.Failure = Failure{Cause(r.Byte()), text(MaxText), text(MaxText), text(MaxText), r.Count(), r.Count(), r.Count() - 1}
		r.Bad = r.Bad || m.Failure.Cause >= causeCount
	default:
		return Violation("unknown message %d", kind)
	}
	if kind >= Idle {
		m.PeakMemory, m.Retire = r.Count(), readBool(&r)
	}
	if err != nil {
		return Violation("message %d: %v", kind, err)
	}
	if r.Bad || r.Left() > 0 {
		return Violation("message %d is malformed", kind)
	}
	return nil
}

func (m *Report) readValue(r *wire.Reader, limit int) (err error) {
	m.Value = slices.Clone(r.Bytes())
	m.Size, err = wire.Check(m.Value, limit)
	return err
}
