package interp

import "encoding/json"

// A Result is what a cell produced.
type Result struct {
	// Count numbers the interpreter's cells from 1. Tracebacks name a cell by it.
	Count int
	// Restarted means that the variables of earlier cells were gone when this one began.
	Restarted bool
	// Stdout and Stderr hold the start of each stream, byte for byte. They begin with
	// whatever background work wrote since the last cell.
	Stdout, Stderr string
	// Outputs holds what the cell showed, in order.
	Outputs []Output
	// Error is the exception that ended the cell, or nil.
	Error *CellError
	// These count the bytes and outputs that limits left out.
	DroppedStdout, DroppedStderr int64
	DroppedOutputs               int
}

// Value returns the output for the cell's last expression or query, or nil.
func (r *Result) Value() *Output {
	for i := range r.Outputs {
		if r.Outputs[i].Main {
			return &r.Outputs[i]
		}
	}
	return nil
}

// An Output is one value, in each form that it has.
type Output struct {
	// Main marks the cell's last value.
	Main bool
	Text string
	// JSON is set for plain data.
	JSON json.RawMessage
	// HTML is whatever the value offered, and is not safe to put in a page.
	HTML  string
	PNG   []byte
	Table *Table
	// Truncated means that a limit cut the text or a table's value, or left a form out.
	Truncated bool
}

// A CellError is an exception that a cell did not catch.
type CellError struct {
	Name, Message string
	// Traceback has the cells' own lines and those of libraries, but none of the kernel's.
	Traceback string
	// Line is the innermost line of this cell that was involved, or 0.
	Line int
}

func (e *CellError) Error() string {
	if e.Message == "" {
		return e.Name
	}
	return e.Name + ": " + e.Message
}
