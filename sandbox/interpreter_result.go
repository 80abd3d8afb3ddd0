package sandbox

import (
	"encoding/json"

	"github.com/paddock-sandbox/paddock/internal/interp"
)

// CellResult is what a cell produced.
type CellResult struct {
	// Count numbers an interpreter's cells from 1. Tracebacks name a cell by it.
	Count int
	// Restarted means that the variables of earlier cells were gone when this one began.
	Restarted bool
	// Stdout and Stderr have the first 1 MiB of each stream. They begin with whatever
	// background work wrote since the last cell.
	Stdout, Stderr []byte
	// Outputs are what the cell showed, in order: up to 100 and 32 MiB, and its last value.
	Outputs []CellOutput
	// Error is the exception that ended the cell, or nil.
	Error *CellError
	// These count the bytes and the outputs that did not fit.
	DroppedStdout, DroppedStderr int64
	DroppedOutputs               int
}

// Value returns the output for the cell's last expression or query, or nil.
func (r *CellResult) Value() *CellOutput {
	for i := range r.Outputs {
		if r.Outputs[i].Main {
			return &r.Outputs[i]
		}
	}
	return nil
}

// CellOutput is one value, in each form that it has. Text, JSON and HTML have up to
// 256 KiB each, and PNG 8 MiB.
type CellOutput struct {
	// Main marks the cell's last value.
	Main bool
	Text string
	// JSON is set for plain data.
	JSON json.RawMessage
	// HTML is whatever the value offered, and is not safe to put in a page.
	HTML  string
	PNG   []byte
	Table *Table
	// Truncated means that a limit cut the text or a value in the table, or left a form out.
	Truncated bool
}

// Table is a data frame, or the result of a query.
type Table struct {
	Columns []Column
	// Rows have a value for each column: nil, a bool, an int64, a float64 or a string.
	// Dates, nested values and numbers that would lose digits are strings.
	Rows [][]any
	// TotalRows and TotalColumns are the size before any cut.
	TotalRows, TotalColumns int
}

// Column describes a column of a table.
type Column struct {
	// Name need not be unique.
	Name string
	// Type fits all its values in Rows but nil: "boolean", "integer", "number" or "string".
	// It is "any" if they are of several types, or there are none.
	Type string
}

// CellError is an exception that a cell did not catch.
type CellError struct {
	Name, Message string
	// Traceback shows the lines of cells and of libraries, and none of the interpreter's own.
	Traceback string
	// Line is the innermost line of this cell that was involved, or 0.
	Line int
}

func (e *CellError) Error() string { return (*interp.CellError)(e).Error() }

func cellResult(r *interp.Result) *CellResult {
	if r == nil {
		return nil
	}
	res := &CellResult{
		Count: r.Count, Restarted: r.Restarted, Stdout: []byte(r.Stdout), Stderr: []byte(r.Stderr), Error: (*CellError)(r.Error),
		DroppedStdout: r.DroppedStdout, DroppedStderr: r.DroppedStderr, DroppedOutputs: r.DroppedOutputs,
	}
	for _, o := range r.Outputs {
		out := CellOutput{Main: o.Main, Text: o.Text, JSON: o.JSON, HTML: o.HTML, PNG: o.PNG, Truncated: o.Truncated}
		if t := o.Table; t != nil {
			out.Table = &Table{Rows: t.Rows, TotalRows: t.TotalRows, TotalColumns: t.TotalColumns}
			for _, c := range t.Columns {
				out.Table.Columns = append(out.Table.Columns, Column(c))
			}
		}
		res.Outputs = append(res.Outputs, out)
	}
	return res
}
