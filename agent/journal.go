package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/internal/tasklog"
	"github.com/paddock-sandbox/paddock/script"
)

const journalVersion = 1

// entry is one addition to a task, stored as JSON. Each field that is set applies, in this order.
type entry struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`

	Rules []string `json:"rules,omitempty"`
	// Identity is that of code mode, under which the Rules fitted.
	Identity string `json:"identity,omitempty"`
	Prompt   string `json:"prompt,omitempty"`
	// Summary replaces the conversation.
	Summary string `json:"summary,omitempty"`
	// Reply is a turn, and Truncated says that it was cut short.
	Reply     *Message `json:"reply,omitempty"`
	Truncated bool     `json:"truncated,omitempty"`
	Usage     Usage    `json:"usage,omitzero"`
	// Effect begins or ends a call that must not be made twice.
	Effect *effect `json:"effect,omitempty"`
	// Results and Park each end a step.
	Results []ToolResult `json:"results,omitempty"`
	Park    *park        `json:"park,omitempty"`
	// Note is from the harness to the model.
	Note string `json:"note,omitempty"`

	// Snapshot has the files from here on, and Machine names the processes.
	Snapshot string `json:"snapshot,omitempty"`
	Machine  string `json:"machine,omitempty"`
}

type effect struct {
	Number int    `json:"number"` // from 0 in each step
	Call   string `json:"call"`
	// Outcome is empty until the call has ended.
	Outcome string `json:"outcome,omitempty"`
}

// park is a call that waits for answers.
type park struct {
	Questions []question `json:"questions"`
	// Identity is that of code mode, if the call is of execute.
	Identity string `json:"identity,omitempty"`
	// Continuation and its Key are set if the call is a program.
	Continuation string `json:"continuation,omitempty"`
	Key          []byte `json:"key,omitempty"`
	// Logs are what the program has written so far, and Effects what it has done.
	Logs    []script.Log `json:"logs,omitempty"`
	Effects []effect     `json:"effects,omitempty"`
}

// question is an interruption, with its values as they are shown.
type question struct {
	ID        string       `json:"id"`
	Function  string       `json:"function"`
	Arguments script.Value `json:"arguments"`
	Payload   script.Value `json:"payload"`
}

// journal is a task's log, and the state that it adds up to.
type journal struct {
	log *tasklog.Log

	rules    []string
	fitted   map[string]string // the identity of each rule
	prompt   string
	messages []Message
	turns    int
	usage    Usage
	updated  time.Time
	// origin is the snapshot that the latest prompt began with.
	origin, snapshot, machine string

	completed bool
	// pending are the calls of the last reply that have no result, and cut is the id of
	// one whose arguments were cut short.
	pending []ToolCall
	cut     string
	// effects are those of the unfinished step.
	effects []effect
	parked  *park
	// asked has the id of every question so far.
	asked map[string]bool
	// measured is the size of the first counted messages, in tokens, as the model gave it.
	measured, counted int
}

func openJournal(ctx context.Context, store *snapstore.Store, name string) (*journal, error) {
	j := &journal{log: tasklog.New(store.Blobs(), name), fitted: map[string]string{}, asked: map[string]bool{}}
	return j, j.catchUp(ctx)
}

// catchUp takes in what other runs have added.
func (j *journal) catchUp(ctx context.Context) error {
	return j.log.Read(ctx, func(data []byte) error {
		var e entry
		if unread := json.Unmarshal(data, &e); e.Version > journalVersion {
			return fmt.Errorf("its journal has format %d, and this Paddock reads format %d", e.Version, journalVersion)
		} else if unread != nil || e.Version < 1 || len(e.Results) > len(j.pending) || e.Effect != nil && (e.Effect.Number < 0 || e.Effect.Number > len(j.effects)) {
			return fmt.Errorf("%w: an entry of the task's journal cannot be read", snapstore.ErrDamaged)
		}
		j.apply(e)
		return nil
	})
}

// saveTime bounds a write, which goes on when the run is canceled: what it records has happened.
const saveTime = time.Minute

func (j *journal) add(ctx context.Context, e entry) error {
	e.Version, e.Time = journalVersion, time.Now().UTC()
	data, err := json.Marshal(e)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTime)
		defer cancel()
		err = j.log.Append(ctx, data)
	}
	if err != nil {
		return fmt.Errorf("save the step: %w", err)
	}
	j.apply(e)
	return nil
}

func (j *journal) apply(e entry) {
	j.updated, j.rules = e.Time, append(j.rules, e.Rules...)
	for _, rule := range e.Rules {
		j.fitted[rule] = e.Identity
	}
	if e.Prompt != "" {
		j.prompt, j.origin, j.completed, j.turns, j.usage = e.Prompt, e.Snapshot, false, 0, Usage{}
		j.say(e.Prompt)
	}
	if e.Summary != "" {
		j.messages, j.measured, j.counted = nil, 0, 0
		j.say(e.Summary)
	}
	if e.Reply != nil {
		j.messages, j.pending, j.cut = append(j.messages, *e.Reply), e.Reply.Calls, ""
		j.turns, j.completed = j.turns+1, len(j.pending) == 0 && !e.Truncated
		if e.Truncated && len(j.pending) > 0 {
			j.cut = j.pending[len(j.pending)-1].ID
		}
		j.measured, j.counted = e.Usage.total(), len(j.messages)
	}
	j.usage.InputTokens += e.Usage.InputTokens
	j.usage.OutputTokens += e.Usage.OutputTokens
	if e.Effect != nil && e.Effect.Number == len(j.effects) {
		j.effects = append(j.effects, *e.Effect)
	} else if e.Effect != nil {
		j.effects[e.Effect.Number] = *e.Effect
	}
	if len(e.Results) > 0 {
		user := j.userTurn()
		user.Results = append(user.Results, e.Results...)
		j.pending, j.effects, j.parked = j.pending[len(e.Results):], nil, nil
	}
	if e.Park != nil {
		j.effects, j.parked = nil, e.Park
		for _, q := range e.Park.Questions {
			j.asked[q.ID] = true
		}
	}
	if e.Note != "" {
		j.say(e.Note)
	}
	if e.Snapshot != "" {
		j.snapshot = e.Snapshot
	}
	if e.Machine != "" {
		j.machine = e.Machine
	}
}

// userTurn returns the last message, after making that the user's.
func (j *journal) userTurn() *Message {
	if n := len(j.messages); n == 0 || j.messages[n-1].Role != RoleUser {
		j.messages = append(j.messages, Message{Role: RoleUser})
	}
	return &j.messages[len(j.messages)-1]
}

func (j *journal) say(text string) {
	if user := j.userTurn(); user.Text == "" {
		user.Text = text
	} else {
		user.Text += "\n\n" + text
	}
}

// waits reports whether the task can go on only with an answer.
func (j *journal) waits() bool { return j.parked != nil && len(j.effects) == 0 }
