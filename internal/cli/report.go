package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/script"
)

// shownCalls is how many of its last calls a failure lists for a person.
const shownCalls = 20

// failure is the result of a run that never began. A script.Error keeps its own code.
func failure(code script.Code, err error) *script.Result {
	e, ok := errors.AsType[*script.Error](err)
	if !ok {
		e = &script.Error{Code: code, Message: err.Error()}
	}
	return &script.Result{Status: script.StatusFailed, Error: e}
}

// outcome is a result with its JSON and that of its value, which a server gives as text.
type outcome struct {
	*script.Result
	whole json.Marshaler
	value fmt.Stringer
}

func (o *scriptOptions) report(res *script.Result) error {
	return o.print(outcome{res, res, res.Value})
}

// print prints res, and returns the exit status that goes with it. A pause is
// always printed as JSON, which is what resumes it.
func (o *scriptOptions) print(res outcome) error {
	paused := res.Status == script.StatusInterrupted
	var out []byte
	if o.json || paused {
		data, err := res.whole.MarshalJSON()
		if err != nil {
			return err
		}
		out = append(data, '\n')
	} else {
		printLogs(res.Result)
		out = describe(res)
	}
	if paused && !o.json {
		next := "Save its output to a FILE, then: paddock resume FILE --approve all"
		if o.runID != "" {
			next = "Answer with: paddock resume " + o.runID
		}
		warn("the run waits for:\n%s\n%s", listInterruptions(res.Interruptions), next)
	}
	if _, err := os.Stdout.WriteString(approval.Inert(string(out))); err != nil {
		warn("the result cannot be written: %v", err)
		return exitFailed
	}
	switch res.Status {
	case script.StatusFailed:
		return exitFailed
	case script.StatusInterrupted:
		return exitPaused
	}
	return nil
}

func printLogs(res *script.Result) {
	for _, entry := range res.Logs {
		fmt.Fprintln(os.Stderr, approval.Inert(entry.Text))
	}
}

// describe returns what belongs on standard output, and prints the rest.
func describe(res outcome) []byte {
	if res.Error != nil {
		var text strings.Builder
		fmt.Fprintf(&text, "paddock: %v\n", res.Error)
		if strings.Contains(res.Error.Stack, "\n") {
			text.WriteString(res.Error.Stack + "\n")
		}
		for _, c := range res.Calls[max(0, len(res.Calls)-shownCalls):] {
			fmt.Fprintf(&text, "call %d %s: %s\n", c.ID, c.Status, protocol.Shorten(approval.Show(c.Function, c.Arguments), 200))
		}
		fmt.Fprint(os.Stderr, approval.Inert(text.String()))
		return nil
	}
	value := res.value.String()
	if value == (script.Value{}).String() {
		return nil
	}
	var out bytes.Buffer
	// Indentation grows with the square of the depth: only small values get it.
	if len(value) > 16<<10 || json.Indent(&out, []byte(value), "", "  ") != nil {
		return []byte(value + "\n")
	}
	return append(out.Bytes(), '\n')
}
