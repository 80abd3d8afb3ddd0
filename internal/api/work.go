package api

import (
	"cmp"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/snapshot"
)

// The codes for a command that did not start.
var (
	NoProgram     = Code{"no_program", http.StatusUnprocessableEntity}
	NotExecutable = Code{"not_executable", http.StatusUnprocessableEntity}
)

// Terminal is a size in characters.
type Terminal struct {
	Cols int `json:"cols" minimum:"1" maximum:"65535"`
	Rows int `json:"rows" minimum:"1" maximum:"65535"`
}

// Command is a program to run. It has either Shell or Args.
type Command struct {
	Shell     string            `json:"shell,omitempty" doc:"A script for bash, or for sh where there is no bash."`
	Args      []string          `json:"args,omitempty" doc:"The program and its arguments, in place of shell."`
	Dir       string            `json:"dir,omitempty" doc:"The default is /workspace."`
	Env       map[string]string `json:"env,omitempty"`
	User      string            `json:"user,omitempty"`
	Stdin     *Bytes            `json:"stdin,omitempty" doc:"All of its input. Without it a command has none, and an interactive or background one takes input by request."`
	Terminal  *Terminal         `json:"terminal,omitempty" doc:"Run it on a pseudo-terminal."`
	TimeoutMS int64             `json:"timeoutMs,omitempty" minimum:"0" maximum:"86400000" doc:"The default is 10 minutes, and none for a background process."`
}

// Exit is how a command ended.
type Exit struct {
	ExitCode   int     `json:"exitCode" doc:"128 plus the signal's number if a signal ended it."`
	Signal     int     `json:"signal,omitempty"`
	DurationMS float64 `json:"durationMs"`
	Limit      string  `json:"limit,omitempty" doc:"The limit that ended it, such as timeout or memory."`
	Message    string  `json:"message,omitempty" doc:"Why it was ended, if it was."`
	Dropped    int64   `json:"dropped,omitempty" doc:"The bytes of a background process's output that are no longer kept."`
}

// CommandResult is the outcome of a command that was not streamed.
type CommandResult struct {
	Exit
	Stdout Bytes `json:"stdout"`
	Stderr Bytes `json:"stderr"`
}

// Event is a line of a stream in application/x-ndjson. The last is an exit, a
// result or an error.
type Event struct {
	Type string `json:"type" enum:"start,stdout,stderr,exit,result,error,ping" doc:"Skip the types that you do not know."`
	Bytes
	Process *Process    `json:"process,omitempty" doc:"For start."`
	Exit    *Exit       `json:"exit,omitempty"`
	Result  *CellResult `json:"result,omitempty"`
	Error   *Error      `json:"error,omitempty"`
}

// Process describes a background process.
type Process struct {
	ID      int      `json:"id" doc:"It counts from 1 in each generation of the sandbox."`
	Args    []string `json:"args" nullable:"false"`
	Running bool     `json:"running"`
	Exit    *Exit    `json:"exit,omitempty"`
}

// Input is for a background process.
type Input struct {
	Bytes
	Close bool `json:"close,omitempty" doc:"End its input after this."`
}

// Signal is for a background process's group.
type Signal struct {
	Signal int `json:"signal" minimum:"1" maximum:"64" doc:"Its number on Linux."`
}

// Interpreter names one of a sandbox's interpreters.
type Interpreter struct {
	Language string `json:"language,omitempty" enum:"python,javascript,sql" doc:"The default is python."`
	Context  string `json:"context,omitempty" maxLength:"64" doc:"Cells of one language and context share their variables."`
}

// Cell is code for an interpreter, which starts on first use.
type Cell struct {
	Interpreter
	Code      string            `json:"code"`
	Env       map[string]string `json:"env,omitempty"`
	TimeoutMS int64             `json:"timeoutMs,omitempty" minimum:"0" maximum:"86400000"`
}

// CellResult is what a cell produced.
type CellResult struct {
	Count     int          `json:"count"`
	Restarted bool         `json:"restarted,omitempty" doc:"The variables of earlier cells were gone when this one began."`
	Stdout    Bytes        `json:"stdout" doc:"The first 1 MiB. It is empty in a stream."`
	Stderr    Bytes        `json:"stderr"`
	Outputs   []CellOutput `json:"outputs" nullable:"false"`
	Error     *CellError   `json:"error,omitempty" doc:"The exception that ended it."`
	Stopped   string       `json:"stopped,omitempty" doc:"Why it was stopped, if it was."`
	Truncated bool         `json:"truncated,omitempty" doc:"Some output did not fit."`
}

// CellOutput is one value, in each form that it has.
type CellOutput struct {
	Main      bool   `json:"main,omitempty" doc:"It is the cell's last value."`
	Text      string `json:"text"`
	JSON      JSON   `json:"json,omitempty"`
	HTML      string `json:"html,omitempty" doc:"It is not safe to put in a page."`
	PNG       []byte `json:"png,omitempty"`
	Table     *Table `json:"table,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
}

// Table is a data frame, or the result of a query.
type Table struct {
	Columns   []Column `json:"columns" nullable:"false"`
	Rows      [][]any  `json:"rows" nullable:"false"`
	TotalRows int      `json:"totalRows"`
}

// Column describes a column of a table.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// CellError is an exception that a cell did not catch.
type CellError struct {
	Name      string `json:"name"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
	Line      int    `json:"line,omitempty"`
}

// File describes a file in a sandbox.
type File struct {
	Name     string    `json:"name"`
	RawName  []byte    `json:"rawName,omitempty" doc:"Its exact bytes, if they are not UTF-8."`
	Type     string    `json:"type" enum:"file,directory,symlink,other"`
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode" doc:"The permission bits."`
	Modified time.Time `json:"modified"`
	Target   string    `json:"target,omitempty" doc:"What a link holds."`
}

// TypeOf returns the Type of a [File] or a [Change].
func TypeOf(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "symlink"
	}
	return "other"
}

// Move gives a file a new path.
type Move struct {
	From string `json:"from" minLength:"1"`
	To   string `json:"to" minLength:"1"`
}

// IsSnapshotID reports whether text has the form of a snapshot's whole id.
func IsSnapshotID(text string) bool {
	return len(text) == 32 && strings.Trim(text, "0123456789abcdef") == ""
}

// Change is a path in the workspace that differs from a snapshot.
type Change struct {
	Path    string `json:"path"`
	RawPath []byte `json:"rawPath,omitempty" doc:"Its exact bytes, if they are not UTF-8."`
	Kind    string `json:"kind" enum:"added,changed,deleted"`
	Type    string `json:"type" enum:"file,directory,symlink,other"`
	Size    int64  `json:"size"`
}

// ChangesOf describes changes.
func ChangesOf(changes []snapshot.Change) []Change {
	all := make([]Change, len(changes))
	for i, c := range changes {
		kind, file := "changed", cmp.Or(c.After, c.Before)
		if c.Before == nil {
			kind = "added"
		} else if c.After == nil {
			kind = "deleted"
		}
		all[i] = Change{Path: c.Path, RawPath: BytesOf([]byte(c.Path)).Base64, Kind: kind, Type: TypeOf(file.Mode), Size: file.Size}
	}
	return all
}

// NewPatch is a V4A patch or a unified diff.
type NewPatch struct {
	Patch string `json:"patch" minLength:"1"`
	Check bool   `json:"check,omitempty" doc:"Say what it would do, and change nothing."`
}

// Patch is a patch that was applied or checked.
type Patch struct {
	ID     int           `json:"id,omitempty"`
	Time   time.Time     `json:"time,omitzero" required:"false"`
	Files  []PatchedFile `json:"files" nullable:"false"`
	Undone bool          `json:"undone,omitempty"`
}

// PatchedFile is what a patch does to a file.
type PatchedFile struct {
	Op      string `json:"op" enum:"add,update,delete,move"`
	Path    string `json:"path"`
	From    string `json:"from,omitempty"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
}
