package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/spool"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const usualCellTime = 2 * time.Minute

// Interpreter returns the tool run_code, for cells of Python, JavaScript and SQL. Variables
// belong to the value that made them, and end with the sandbox.
func Interpreter() Capability {
	tool := builtin[cellValue]("run_code", "Runs a cell of Python, JavaScript (Node.js) or SQL in the sandbox, as a notebook does. "+
		"Returns what it printed, its last value, and its tables and charts.", new(cellTools).run)
	tool.InputSchema = json.RawMessage(`{"type":"object","properties":{` +
		`"language":{"type":"string","enum":["python","javascript","sql"],"description":"The default is python."},` +
		`"code":{"type":"string"},` +
		`"timeout":{"type":"number","minimum":0,"description":"In seconds. The default is 120."}` +
		`},"required":["code"],"additionalProperties":false}`)
	return Capability{
		Name: "interpreter",
		Instructions: "run_code keeps each language's variables from one call to the next, though only files outlast a restart of the sandbox. " +
			"You see matplotlib figures as images; save those that the user should get. SQL can read a CSV file as a table: SELECT * FROM 'sales.csv'.",
		Tools: []Tool{tool},
	}
}

type cellTools struct {
	bySandbox[openInterpreters, *openInterpreters]
}

// openInterpreters are those of one sandbox. After a restart each begins anew by itself, and says so.
type openInterpreters struct {
	budget spool.Budget
	mu     sync.Mutex
	open   map[sandbox.Language]*sandbox.Interpreter
}

func (*openInterpreters) drop() {} // they have ended with the sandbox

func (all *openInterpreters) of(ctx context.Context, sb *sandbox.Sandbox, language sandbox.Language) (*sandbox.Interpreter, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[sandbox.Language]*sandbox.Interpreter{}
	}
	if all.open[language] == nil {
		in, err := sb.Interpreter(ctx, sandbox.InterpreterConfig{Language: language})
		if _, missing := errors.AsType[*sandbox.ProgramError](err); missing {
			program := map[sandbox.Language]string{sandbox.JavaScript: "node"}[language]
			return nil, fmt.Errorf("%s needs %s in the sandbox: %w", language, cmp.Or(program, "python3"), err)
		} else if err != nil {
			return nil, err
		}
		all.open[language] = in
	}
	return all.open[language], nil
}

type cellInput struct {
	Language sandbox.Language
	Code     string
	Timeout  float64
}

func (t *cellTools) run(ctx context.Context, sb *sandbox.Sandbox, in cellInput) (Output, error) {
	all := t.of(sb)
	interpreter, err := all.of(ctx, sb, cmp.Or(in.Language, sandbox.Python))
	if err != nil {
		return Output{}, err
	}
	stdout, stderr := newUnread(sb, &all.budget), newUnread(sb, &all.budget)
	defer stdout.close()
	defer stderr.close()
	seconds := min(cmp.Or(in.Timeout, usualCellTime.Seconds()), sb.Limits().Timeout.Seconds())
	timeout := max(time.Millisecond, time.Duration(seconds*float64(time.Second)))
	res, stopped := interpreter.Run(ctx, sandbox.Cell{Code: in.Code, Stdout: stdout, Stderr: stderr, Timeout: timeout})
	if limit, ok := errors.AsType[*sandbox.LimitError](stopped); ok && !sandboxGone(stopped) && !errors.Is(stopped, sandbox.ErrVariablesLost) {
		stopped = fmt.Errorf("%w; the variables are kept", limit)
	}
	if res == nil || sandboxGone(stopped) {
		return Output{}, stopped
	}
	printed, err := stdout.take(ctx, sb, usualTokens, true)
	if err != nil {
		return Output{}, err
	}
	warned, err := stderr.take(ctx, sb, usualTokens/4, true)
	if err != nil {
		return Output{}, err
	}
	return cellOutput(res, printed.text, warned.text), stopped
}
