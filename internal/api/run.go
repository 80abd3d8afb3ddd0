package api

import "time"

// RunLimits bound a script. A field that is left out has its default.
type RunLimits struct {
	TimeoutMS   int64 `json:"timeoutMs,omitempty" minimum:"0" maximum:"300000" doc:"For each run or resume. The default is 30 s."`
	MemoryBytes int   `json:"memoryBytes,omitempty" minimum:"0" maximum:"536870912" doc:"The default is 64 MiB."`
	Calls       int   `json:"calls,omitempty" minimum:"0" maximum:"10000" doc:"The default is 1,000."`
}

// NewRun is a script to run.
type NewRun struct {
	Source string    `json:"source" doc:"The body of an async function, in JavaScript or TypeScript."`
	Input  JSON      `json:"input,omitempty" doc:"It becomes the global input."`
	Tools  string    `json:"tools,omitempty" enum:"demo,mcp" doc:"The server's functions that it can call: the demo shop's, or those of the tenant's MCP servers. The default is none."`
	Ask    []string  `json:"ask,omitempty" maxItems:"100" doc:"Calls whose names fit one of these, with * and ?, wait for approval."`
	Limits RunLimits `json:"limits,omitzero" required:"false"`
}

// Resume continues a paused run, with these answers and those given in the inbox.
type Resume struct {
	Answers map[string]JSON `json:"answers,omitempty" doc:"By the id of the interruption. An approval takes true, false or {approved, reason}, and a key that may approve."`
	Ask     []string        `json:"ask,omitempty" maxItems:"100" doc:"More rules. None can be removed."`
	Limits  RunLimits       `json:"limits,omitzero" required:"false"`
}

// Run is all that is known of a run.
type Run struct {
	RunID         string         `json:"runId"`
	Status        string         `json:"status" enum:"completed,failed,interrupted"`
	Value         JSON           `json:"value,omitempty"`
	Error         *RunError      `json:"error,omitempty" doc:"Why it failed or, if it is interrupted, why the last attempt to go on stopped."`
	Interruptions []Interruption `json:"interruptions,omitempty"`
	Logs          []Log          `json:"logs" nullable:"false"`
	Calls         []Call         `json:"calls" nullable:"false"`
	Stats         JSON           `json:"stats"`
}

// RunError says why a run failed.
type RunError struct {
	Code    string `json:"code" example:"exception"`
	Name    string `json:"name,omitempty"`
	Message string `json:"message"`
	Stack   string `json:"stack"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
}

// Interruption is a call that waits for an answer.
type Interruption struct {
	ID        string `json:"id"`
	Function  string `json:"function"`
	Arguments JSON   `json:"arguments"`
	Payload   JSON   `json:"payload" doc:"An approval has {kind: \"approval\"}."`
	Approval  string `json:"approval,omitempty" doc:"Its id in the inbox, if it is an approval."`
	Answer    JSON   `json:"answer,omitempty" doc:"What was answered in the inbox: {approved, reason}."`
}

// Log is one call of a console method.
type Log struct {
	Level string `json:"level"`
	Text  string `json:"text"`
}

// Call is one call of a host function.
type Call struct {
	ID         int     `json:"id"`
	Function   string  `json:"function"`
	Arguments  JSON    `json:"arguments"`
	Status     string  `json:"status" enum:"completed,failed,canceled,skipped,interrupted,unknown"`
	Value      JSON    `json:"value,omitempty"`
	Error      *Thrown `json:"error,omitempty"`
	StartMS    float64 `json:"startMs" doc:"When it began, from the start of this run or resume."`
	DurationMS float64 `json:"durationMs"`
	Replayed   bool    `json:"replayed,omitempty"`
	Omitted    bool    `json:"omitted,omitempty" doc:"Its arguments and outcome are left out, since the calls before it fill 8 MiB."`
}

// Thrown is an error that a program sees.
type Thrown struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// Approval is a call of a script or a task, or a request of a sandbox, that waits for a person.
type Approval struct {
	ID        string    `json:"id"`
	Kind      string    `json:"kind" enum:"script,egress,task"`
	Run       string    `json:"run,omitempty"`
	Task      string    `json:"task,omitempty"`
	Sandbox   string    `json:"sandbox,omitempty"`
	Function  string    `json:"function"`
	Arguments JSON      `json:"arguments" doc:"Exactly what will be called or sent."`
	Payload   JSON      `json:"payload"`
	Source    string    `json:"source,omitempty" doc:"The script that made the call. A listing leaves it out."`
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires"`
}

// Verdict answers an approval.
type Verdict struct {
	Approved bool   `json:"approved"`
	Reason   string `json:"reason,omitempty" maxLength:"1000" doc:"The script, the model or the sandbox sees that of a denial."`
}

// Answered is the outcome of a verdict.
type Answered struct {
	Run *Run `json:"run,omitempty" doc:"The run as it is now. One that needs no function of its caller has gone on."`
}

// Toolset describes functions that the server offers to scripts.
type Toolset struct {
	Name         string `json:"name" enum:"demo,mcp"`
	Declarations string `json:"declarations" doc:"As TypeScript."`
}

// Message is a frame of the WebSocket on which a caller serves host functions.
//
// The caller sends run or resume. The server sends a call for each call of one of
// the caller's functions, and cancel for one that it no longer wants. The caller
// answers each with return, throw or interrupt. The server ends with result or
// error, after which the caller may start another.
type Message struct {
	Type string `json:"type" enum:"run,resume,call,cancel,return,throw,interrupt,result,error"`

	Run    *NewRun `json:"run,omitempty"`
	RunID  string  `json:"runId,omitempty" doc:"For resume, and in a call."`
	Resume *Resume `json:"resume,omitempty"`
	// Functions come with run and resume.
	Functions []HostFunction `json:"functions,omitempty" maxItems:"1000"`

	ID             int      `json:"id,omitempty" doc:"Joins a call and its answer."`
	Function       string   `json:"function,omitempty"`
	Arguments      JSON     `json:"arguments,omitempty"`
	IdempotencyKey string   `json:"idempotencyKey,omitempty"`
	Answers        []Answer `json:"answers,omitempty" doc:"To the call's earlier interruptions, oldest first."`
	Value          JSON     `json:"value,omitempty" doc:"What a call returns, or the payload of its interruption."`
	Thrown         *Thrown  `json:"thrown,omitempty" doc:"Without it, the program learns only that the call failed."`

	Result *Run   `json:"result,omitempty"`
	Error  *Error `json:"error,omitempty"`
}

// HostFunction is a function that a caller serves.
type HostFunction struct {
	Name       string `json:"name"`
	Sync       bool   `json:"sync,omitempty" doc:"The program gets its value, and not a promise."`
	Idempotent bool   `json:"idempotent,omitempty" doc:"It may be called again after a crash."`
}

// Answer is the reply to an interruption.
type Answer struct {
	Payload JSON `json:"payload"`
	Value   JSON `json:"value"`
}
