package workspace

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func (rs routes) cells() {
	const tag = "Cells"
	handle(rs, route.Op{ID: "runCell", Pattern: "POST /cells", Tag: tag, Query: []route.Param{streamParam}, Streams: api.Event{},
		Summary: "Run code in an interpreter, which keeps its variables. The cell is interrupted if the client leaves"}, runCell)
	handle(rs, route.Op{ID: "interruptCell", Pattern: "POST /cells/interrupt", Tag: tag, Summary: "Stop an interpreter's running cell, if it has one"},
		func(r *route.Request, sb live, in *api.Interpreter) (*route.None, error) {
			if found := fleet.Attached[interpreters](sb.Live).find(*in, false); found != nil {
				found.Interrupt()
			}
			return nil, nil
		})
	handle(rs, route.Op{ID: "resetInterpreter", Pattern: "POST /cells/reset", Tag: tag, Summary: "End an interpreter, with its variables and the processes that it started"},
		func(r *route.Request, sb live, in *api.Interpreter) (*route.None, error) {
			if found := fleet.Attached[interpreters](sb.Live).find(*in, true); found != nil {
				return nil, found.Close()
			}
			return nil, nil
		})
}

// interpreters are those of one running sandbox, which closes them.
type interpreters struct {
	mu  sync.Mutex
	all map[api.Interpreter]*interpreter
}

type interpreter struct {
	*sandbox.Interpreter // set under mu, if it has started
	settled              chan struct{}
}

func keyOf(name api.Interpreter) api.Interpreter {
	name.Language = cmp.Or(name.Language, string(sandbox.Python))
	return name
}

// find returns nil for one that has not started.
func (s *interpreters) find(name api.Interpreter, remove bool) *sandbox.Interpreter {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.all[keyOf(name)]
	if in == nil || in.Interpreter == nil {
		return nil
	} else if remove {
		delete(s.all, keyOf(name))
	}
	return in.Interpreter
}

// open starts an interpreter once, however many ask at the same time.
func (s *interpreters) open(ctx context.Context, sb live, name api.Interpreter) (*sandbox.Interpreter, error) {
	for name = keyOf(name); ; {
		s.mu.Lock()
		in, known := s.all[name]
		if !known {
			if in = (&interpreter{settled: make(chan struct{})}); s.all == nil {
				s.all = map[api.Interpreter]*interpreter{}
			}
			s.all[name] = in
		}
		s.mu.Unlock()
		if !known {
			return s.start(ctx, sb, name, in)
		}
		select {
		case <-in.settled:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if in.Interpreter != nil {
			return in.Interpreter, nil
		}
	}
}

func (s *interpreters) start(ctx context.Context, sb live, name api.Interpreter, in *interpreter) (*sandbox.Interpreter, error) {
	defer close(in.settled)
	started, err := sb.Interpreter(ctx, sandbox.InterpreterConfig{Language: sandbox.Language(name.Language)})
	s.mu.Lock()
	defer s.mu.Unlock()
	if in.Interpreter = started; err != nil {
		delete(s.all, name)
	}
	return started, err
}

func runCell(r *route.Request, sb live, in *api.Cell) (*api.CellResult, error) {
	cell := sandbox.Cell{Code: in.Code, Env: in.Env, Timeout: time.Duration(in.TimeoutMS) * time.Millisecond}
	var out *events
	if r.Bool("stream") {
		out = newEvents(r)
		defer out.close()
		cell.Stdout, cell.Stderr = out.stdout, out.stderr
	}
	kernel, err := fleet.Attached[interpreters](sb.Live).open(r.Context(), sb, in.Interpreter)
	if err != nil {
		return nil, startError(err)
	}
	res, err := kernel.Run(r.Context(), cell)
	if res == nil && errors.Is(err, sandbox.ErrInterpreterClosed) {
		return nil, api.Conflict.Errorf("the interpreter was reset before the cell's turn")
	} else if res == nil || r.Context().Err() != nil {
		return nil, cmp.Or(err, context.Cause(r.Context()))
	}
	result := cellResult(res)
	if err != nil {
		result.Stopped = sb.tell(err)
	}
	if out != nil {
		out.end(api.Event{Type: "result", Result: result})
		return nil, nil
	}
	result.Stdout, result.Stderr = keptText(res.Stdout, res.DroppedStdout), keptText(res.Stderr, res.DroppedStderr)
	result.Truncated = result.Truncated || res.DroppedStdout+res.DroppedStderr > 0
	return result, nil
}

// keptText keeps a cut in the middle of a character from turning text into base64.
func keptText(data []byte, dropped int64) api.Bytes {
	if dropped > 0 {
		data = data[:whole(data)]
	}
	return api.BytesOf(data)
}

func cellResult(res *sandbox.CellResult) *api.CellResult {
	return &api.CellResult{
		Count: res.Count, Restarted: res.Restarted, Error: (*api.CellError)(res.Error), Truncated: res.DroppedOutputs > 0,
		Outputs: listOf(res.Outputs, func(o sandbox.CellOutput) api.CellOutput {
			out := api.CellOutput{Main: o.Main, Text: o.Text, JSON: o.JSON, HTML: o.HTML, PNG: o.PNG, Truncated: o.Truncated}
			if t := o.Table; t != nil {
				columns := listOf(t.Columns, func(c sandbox.Column) api.Column { return api.Column(c) })
				out.Table = &api.Table{Columns: columns.Items, Rows: append([][]any{}, t.Rows...), TotalRows: t.TotalRows}
				out.Truncated = out.Truncated || t.TotalColumns > len(t.Columns)
			}
			return out
		}).Items,
	}
}
