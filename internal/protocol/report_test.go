package protocol

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

var testLimits = Limits{Arguments: 100, Result: 200, Console: 300}

var samples = []Report{
	{Kind: Hello, Version: 3, Text: "why"},
	{Kind: Call, Function: 2, Value: []byte{byte(wire.Array), 1, byte(wire.Null)}, Size: 3},
	{Kind: Import, Text: "a/b.js"},
	{Kind: Log, Level: 2, Text: "é"},
	{Kind: Clock, Readings: []Reading{{1_800_000_000_000, 2}, {5, 1}}},
	{Kind: Idle, Blocked: None, Timer: 7, Racing: true, Outrun: []int{2, 300}, PeakMemory: 9},
	{Kind: Done, Value: []byte{byte(wire.True)}, Size: 1, Retire: true},
	{Kind: Failed, Failure: Failure{Unawaited, "n", "m", "s", 1, 2, None}},
}

func encode(reports ...Report) []byte {
	var out bytes.Buffer
	c := NewConn(nil, &out)
	for i := range reports {
		c.SendReport(&reports[i])
	}
	_ = c.Flush()
	return out.Bytes()
}

func TestReportsSurviveAnySplit(t *testing.T) {
	c := NewConn(iotest.OneByteReader(bytes.NewReader(encode(samples...))), nil)
	var got Report
	for _, want := range samples {
		if err := c.ReadReport(&got, &testLimits); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	if err := c.ReadReport(&got, &testLimits); !errors.Is(err, io.EOF) {
		t.Errorf("got %v at the end", err)
	}
}

func TestViolations(t *testing.T) {
	long := append([]byte{byte(wire.Array), 101}, make([]byte, 101)...)
	for name, data := range map[string][]byte{
		"empty frame":          {0, 0, 0, 0},
		"huge frame":           {0, 0, 0, 1},
		"a host's message":     encode(Report{Kind: kindTurn}),
		"arguments, no list":   encode(Report{Kind: Call, Value: []byte{byte(wire.Null)}}),
		"arguments over limit": encode(Report{Kind: Call, Value: long}),
		"no value":             encode(Report{Kind: Done}),
		"unknown level":        encode(Report{Kind: Log, Level: 9}),
		"unknown cause":        encode(Report{Kind: Failed, Failure: Failure{Cause: causeCount}}),
		"long name":            encode(Report{Kind: Import, Text: strings.Repeat("x", MaxText+1)}),
		"reading of nothing":   encode(Report{Kind: Clock, Readings: []Reading{{1, 0}}}),
		"far timer":            encode(Report{Kind: Idle, Timer: 1 << 60}),
		"trailing byte":        {3, 0, 0, 0, byte(Import), 0, 0},
	} {
		if err := NewConn(bytes.NewReader(data), nil).ReadReport(new(Report), &testLimits); !errors.Is(err, ErrViolation) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzReadReport(f *testing.F) {
	f.Add(encode(samples...))
	for _, sample := range samples {
		f.Add(encode(sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c := NewConn(bytes.NewReader(data), nil)
		for m := new(Report); c.ReadReport(m, &testLimits) == nil; {
			failure := m.Failure
			if m.Kind < Hello || m.Kind > Failed || m.Function < 0 || m.Blocked < None || m.Timer < None || failure.Call < None ||
				m.Size > testLimits.Result || !utf8.ValidString(m.Text+failure.Name+failure.Message+failure.Stack) {
				t.Fatalf("accepted %+v", m)
			}
			value.JSON(value.Trusted(m.Value))
			var again Report
			if err := NewConn(bytes.NewReader(encode(*m)), nil).ReadReport(&again, &testLimits); err != nil || !reflect.DeepEqual(&again, m) {
				t.Fatalf("%+v came back as %+v, %v", m, again, err)
			}
		}
		if cap(c.in) > 1<<17 {
			t.Fatalf("the reader holds %d bytes", cap(c.in))
		}
	})
}
