package envd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// cellTimeout is for a client that sets none. One that does leaves when its time is up,
// which interrupts the cell.
const cellTimeout = 24 * time.Hour

func (c *Call) execute() (err error) {
	var in e2bwire.Execute
	if err := answer.Read(c.R, &in, false); err != nil {
		return err
	}
	id := in.ContextID
	if id == "" {
		id, err = languageOf(in.Language)
	} else if in.Language != "" {
		err = api.Invalid.Errorf("give a context or a language, and not both")
	}
	if err != nil {
		return err
	}
	x, err := c.State.contexts.find(id)
	if err != nil {
		return err
	}
	interpreter, err := c.interpreter(x)
	if err != nil {
		return err
	}
	lines := &cellLines{c: c}
	stdout, stderr := &cellText{lines: lines, kind: "stdout"}, &cellText{lines: lines, kind: "stderr"}
	stop := lines.keepAlive()
	res, err := interpreter.Run(c.ctx(), sandbox.Cell{Code: in.Code, Env: in.EnvVars, Stdout: stdout, Stderr: stderr, Timeout: cellTimeout})
	stop()
	if errors.Is(err, sandbox.ErrClosed) || c.ctx().Err() != nil {
		return errors.Join(err, context.Cause(c.ctx()))
	}
	stdout.flush()
	stderr.flush()
	if res != nil {
		lines.result(res)
	}
	if err != nil {
		message := route.Explain(c.W, c.R, c.explain(err)).Message
		_ = lines.send(e2bwire.CellEvent{Type: "error", CellError: &e2bwire.CellError{Name: "ExecutionAborted", Value: message}})
	} else if e := res.Error; e != nil {
		_ = lines.send(e2bwire.CellEvent{Type: "error", CellError: &e2bwire.CellError{Name: e.Name, Value: e.Message, Traceback: e.Traceback}})
	}
	return lines.send(e2bwire.CellEvent{Type: "end_of_execution"})
}

// cellLines is the answer for a cell. After a failure it sends nothing, and repeats that.
type cellLines struct {
	c   *Call
	mu  sync.Mutex
	err error
}

func (l *cellLines) send(e e2bwire.CellEvent) error {
	line, err := json.Marshal(e)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		if l.err = err; err == nil {
			l.err = answer.SendAs(l.c.W, route.StreamType, append(line, '\n'))
		}
	}
	return l.err
}

// keepAlive begins the answer, which ends the client's wait for one.
func (l *cellLines) keepAlive() (stop func()) {
	ping := func() { _ = l.send(e2bwire.CellEvent{Type: "keepalive"}) }
	ping()
	stopped := make(chan struct{})
	go func() {
		for ticks := time.Tick(maxQuiet); ; {
			select {
			case <-ticks:
				ping()
			case <-stopped:
				return
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

func (l *cellLines) result(res *sandbox.CellResult) {
	_ = l.send(e2bwire.CellEvent{Type: "number_of_executions", Count: res.Count})
	notes := &cellText{lines: l, kind: "stderr"}
	for _, o := range res.Outputs {
		if _ = l.send(resultOf(o)); o.Truncated || o.Table != nil && (len(o.Table.Rows) < o.Table.TotalRows || len(o.Table.Columns) < o.Table.TotalColumns) {
			_ = notes.send("[a result was too large, and was cut]\n")
		}
	}
	if res.DroppedOutputs > 0 {
		_ = notes.send(fmt.Sprintf("[%d more results were left out]\n", res.DroppedOutputs))
	}
}

func resultOf(o sandbox.CellOutput) e2bwire.CellEvent {
	text := o.Text
	if n := len(text); n >= 2 && text[0] == text[n-1] && strings.ContainsAny(text[:1], `'"`) {
		text = text[1 : n-1] // E2B shows a string without its quotes.
	}
	e := e2bwire.CellEvent{Type: "result", Main: o.Main, Text: &text, HTML: o.HTML, PNG: o.PNG}
	if len(o.JSON) > 0 && o.PNG != nil { // Only a figure has both.
		e.Chart = o.JSON
	} else if len(o.JSON) > 0 && (o.JSON[0] == '{' || o.JSON[0] == '[') {
		e.JSON = o.JSON
	}
	if o.Table != nil {
		e.Data = columnsOf(o.Table)
	}
	return e
}

// columnsOf returns an object with a list for each column, in the table's order.
func columnsOf(t *sandbox.Table) json.RawMessage {
	members := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		values := make([]any, len(t.Rows))
		for j, row := range t.Rows {
			values[j] = row[i]
		}
		member, _ := json.Marshal(map[string][]any{column.Name: values}) // A table's values always encode.
		members[i] = string(member[1 : len(member)-1])
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

// cellText is one of a cell's streams. It never splits a character between two lines.
type cellText struct {
	lines *cellLines
	kind  string
	held  []byte
}

func (t *cellText) Write(b []byte) (int, error) {
	t.held = append(t.held, b...)
	whole := len(t.held)
	for i := whole - 1; i >= max(0, whole-utf8.UTFMax); i-- {
		if utf8.RuneStart(t.held[i]) {
			if !utf8.FullRune(t.held[i:]) {
				whole = i
			}
			break
		}
	}
	text := string(t.held[:whole])
	t.held = append(t.held[:0], t.held[whole:]...)
	return len(b), t.send(text)
}

func (t *cellText) flush() { _ = t.send(string(t.held)) }

func (t *cellText) send(text string) error {
	if text == "" {
		return nil
	}
	return t.lines.send(e2bwire.CellEvent{Type: t.kind, Text: &text, Timestamp: time.Now().UnixNano()})
}
