package e2bwire

import "encoding/json"

// Context is an interpreter with variables of its own.
type Context struct {
	ID       string `json:"id,omitempty"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

// Execute asks to run a cell in a context, or in a language's default one.
type Execute struct {
	Code      string            `json:"code"`
	ContextID string            `json:"context_id,omitempty"`
	Language  string            `json:"language,omitempty"`
	EnvVars   map[string]string `json:"env_vars,omitempty"`
}

// CellEvent is a line in the answer to [Execute]. Clients skip types that they do not know.
type CellEvent struct {
	Type string `json:"type"`
	// These are for stdout and stderr. The time is in nanoseconds.
	Text      *string `json:"text,omitempty"`
	Timestamp int64   `json:"timestamp,omitempty"`
	// These, with Text, are for result.
	Main  bool            `json:"is_main_result,omitempty"`
	HTML  string          `json:"html,omitempty"`
	PNG   []byte          `json:"png,omitempty"`
	JSON  json.RawMessage `json:"json,omitempty"`
	Data  json.RawMessage `json:"data,omitempty"`
	Chart json.RawMessage `json:"chart,omitempty"`
	// This is for error.
	*CellError
	// This is for number_of_executions.
	Count int `json:"execution_count,omitempty"`
}

// CellError is what ended a cell.
type CellError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}
