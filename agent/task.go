package agent

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/tasklog"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/snapshot"
)

var (
	// ErrLimit is matched by the error of a task that has used its turns or tokens. With
	// higher limits it goes on.
	ErrLimit = errors.New("the task has reached a limit")
	// ErrNotFound is matched by the error for a name that no task has.
	ErrNotFound = errors.New("there is no such task")
	// ErrInvalid is matched by the error for a [Task] that is wrong, or that does not fit
	// the stored one. Nothing has been done.
	ErrInvalid = errors.New("invalid task")
	// ErrConflict is matched by the error of a run whose task has meanwhile been run on
	// another machine, or been removed.
	ErrConflict = tasklog.ErrConflict
)

const (
	maxPrompt   = 1 << 20
	maxRules    = 1000
	maxRuleSize = 1 << 10
)

// Task is work for a model. Only its prompts and rules are stored, so give the rest with each run.
type Task struct {
	// Prompt has up to 1 MiB. If it is empty or the task's latest, the task goes on, or
	// gives its answer again. Another one continues the conversation of a completed task.
	Prompt string
	Model  Model
	// Instructions follow those of the capabilities, and have up to 1 MiB.
	Instructions string
	// Capabilities default to [Shell], [Filesystem] and [Interpreter] if nil.
	Capabilities []Capability
	// Sandbox must have a Name, which is the task's too. The task is kept in its snapshot store.
	Sandbox sandbox.Config
	Limits  Limits

	// Ask makes the calls that match a rule wait for approval. In a rule * is any text
	// and ? one character. It fits a tool under both of its names, such as exec_command
	// and sandbox.exec_command, and one that fits none is an error. A task never loses a rule.
	Ask []string
	// Answers reply to [Result.Interruptions], by id: true, false, or {"approved": bool,
	// "reason": text} for an approval. One that has been used is passed over. It is for
	// the caller to authorise whoever answers.
	Answers map[string]any

	// Observe, if set, is told what happens, from one goroutine at a time. The task waits for it.
	Observe func(Event)
}

// Limits bound a task. A zero field takes its default, and none can be switched off.
type Limits struct {
	// Turns is how many replies a prompt may take. The default is 100.
	Turns int
	// Tokens bounds the input and output of all requests for a prompt. It is checked before
	// each, so the last may pass it. The default is 10,000,000.
	Tokens int
	// ContextTokens is the size at which the conversation is replaced by a summary. The
	// default is 100,000, and the least 2,000.
	ContextTokens int
	// OutputTokens bounds one reply. The default is up to the model.
	OutputTokens int
	// Attempts is how often one request is made before its failure ends the run. The default is 6.
	Attempts int
	// ReplyTimeout bounds one attempt. The default is 15 minutes.
	ReplyTimeout time.Duration
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Turns: cmp.Or(l.Turns, 100), Tokens: cmp.Or(l.Tokens, 10_000_000), ContextTokens: cmp.Or(l.ContextTokens, 100_000),
		OutputTokens: l.OutputTokens, Attempts: cmp.Or(l.Attempts, 6), ReplyTimeout: cmp.Or(l.ReplyTimeout, 15*time.Minute),
	}
}

func (t Task) check() error {
	switch l := t.Limits.withDefaults(); {
	case t.Model == nil:
		return errors.New("it has no model")
	case t.Sandbox.Name == "":
		return errors.New("its sandbox has no name")
	case t.Sandbox.Rollback != nil:
		return errors.New("its sandbox cannot be rolled back by a run")
	case len(t.Prompt) > maxPrompt || len(t.Instructions) > maxPrompt:
		return fmt.Errorf("its prompt and its instructions may have %d bytes each", maxPrompt)
	case min(l.Turns, l.Tokens, l.OutputTokens, l.Attempts) < 0 || l.ReplyTimeout < 0:
		return errors.New("a limit is negative")
	case l.ContextTokens < 2000:
		return errors.New("the context must have at least 2,000 tokens")
	}
	return native.CheckName(t.Sandbox.Name)
}

func invalid(err error) error { return fmt.Errorf("%w: %w", ErrInvalid, err) }

// Status is the state of a task.
type Status string

// The states.
const (
	StatusCompleted Status = "completed"
	// StatusInterrupted: a call waits for an answer, and no process is needed meanwhile.
	StatusInterrupted Status = "interrupted"
	// StatusUnfinished: it is running, or was stopped by a crash, an error or a limit.
	StatusUnfinished Status = "unfinished"
)

// Result is a task as it was last saved.
type Result struct {
	Name   string
	Status Status
	// Prompt is the latest. Answer, Changes, Turns and Usage count from there.
	Prompt string
	Answer string
	// Interruptions are the calls that wait.
	Interruptions []script.Interruption
	// Snapshot has the files of the last step. It lasts until 20 more steps have changed
	// files, or the task is removed.
	Snapshot string
	// Changes are those of the workspace.
	Changes []snapshot.Change
	Turns   int
	Usage   Usage
	// Messages are the conversation as the model would next see it.
	Messages []Message
	Updated  time.Time
}

// EventKind says what an [Event] is. Later releases may add kinds.
type EventKind string

// The kinds of event, with the fields that each sets.
const (
	EventOpen       EventKind = "open"       // Sandbox: the run has got one, or another
	EventText       EventKind = "text"       // Text: more of a reply
	EventReply      EventKind = "reply"      // Text, Usage: a whole reply has been saved
	EventCall       EventKind = "call"       // Call: it begins, or is considered again
	EventResult     EventKind = "result"     // Call, Output, Err: it has been saved with its snapshot
	EventRetry      EventKind = "retry"      // Err: the text since the last reply is void
	EventCompaction EventKind = "compaction" // Text, Usage: the summary
	EventRestore    EventKind = "restore"    // Text, Err: the sandbox has gone back to the last step
)

// Event is something that happens in a run. All its text is the model's or the sandbox's word.
type Event struct {
	Kind   EventKind
	Text   string
	Call   *ToolCall
	Output *Output
	Usage  Usage
	// Sandbox is the run's, to ask what it enforces and what it was restored from.
	Sandbox *sandbox.Sandbox
	// Err is for the host, and may say more than the model is told.
	Err error
}
