package workspace

import (
	"context"
	"net/http"
	"strconv"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func (rs routes) processes() {
	const tag = "Processes"
	handle(rs, route.Op{ID: "startProcess", Pattern: "POST /processes", Tag: tag, Status: http.StatusCreated, Summary: "Start a command in the background"}, startProcess)
	handle(rs, route.Op{ID: "listProcesses", Pattern: "GET /processes", Tag: tag, Summary: "List the processes that are running"}, listProcesses)
	handle(rs, route.Op{ID: "getProcess", Pattern: "GET /processes/{process}", Tag: tag, Summary: "Describe a process that runs, or is among the last 16 that ended"},
		func(r *route.Request, sb live, _ *route.None) (*api.Process, error) {
			p, err := findProcess(r, sb)
			if err != nil {
				return nil, err
			}
			return describeProcess(r.Context(), sb, p), nil
		})
	handle(rs, route.Op{ID: "killProcess", Pattern: "DELETE /processes/{process}", Tag: tag, Summary: "Kill a process and all its descendants"},
		onProcess(func(r *route.Request, p *sandbox.Process, _ *route.None) (*route.None, error) {
			return nil, p.Kill(r.Context())
		}))
	handle(rs, route.Op{ID: "followProcess", Pattern: "GET /processes/{process}/output", Tag: tag, Streams: api.Event{},
		Summary: "Stream the last 1 MiB of a background process's output, the rest as it comes, and its exit"}, onProcess(followProcess))
	handle(rs, route.Op{ID: "sendInput", Pattern: "POST /processes/{process}/input", Tag: tag, Summary: "Write to a process, and wait while it does not read"}, sendInput)
	handle(rs, route.Op{ID: "signalProcess", Pattern: "POST /processes/{process}/signal", Tag: tag, Summary: "Send a signal to a process's group"},
		onProcess(func(r *route.Request, p *sandbox.Process, in *api.Signal) (*route.None, error) {
			return nil, p.Signal(r.Context(), sandbox.Signal(in.Signal))
		}))
	handle(rs, route.Op{ID: "resizeProcess", Pattern: "POST /processes/{process}/resize", Tag: tag, Summary: "Change the size of a process's terminal"},
		onProcess(func(r *route.Request, p *sandbox.Process, in *api.Terminal) (*route.None, error) {
			return nil, p.Resize(r.Context(), sandbox.Terminal(*in))
		}))
}

func findProcess(r *route.Request, sb live) (*sandbox.Process, error) {
	id, _ := strconv.Atoi(r.PathValue("process")) // No process has the id 0.
	if p, ok := sb.Process(id); ok {
		return p, nil
	}
	return nil, api.NotFound.Errorf("the sandbox has no process %.40q", r.PathValue("process"))
}

func onProcess[In, Out any](work func(*route.Request, *sandbox.Process, *In) (*Out, error)) func(*route.Request, live, *In) (*Out, error) {
	return func(r *route.Request, sb live, in *In) (*Out, error) {
		p, err := findProcess(r, sb)
		if err != nil {
			return nil, err
		}
		return work(r, p, in)
	}
}

func describeProcess(ctx context.Context, sb live, p *sandbox.Process) *api.Process {
	out := &api.Process{ID: p.ID(), Args: p.Args()}
	select {
	case <-p.Done():
		var err error
		if out.Exit, err = exitOf(p.Wait(ctx)); err != nil {
			out.Exit.Message = sb.tell(err)
		}
	default:
		out.Running = true
	}
	return out
}

func startProcess(r *route.Request, sb live, in *api.Command) (*api.Process, error) {
	cmd, err := commandOf(in)
	if err != nil {
		return nil, err
	}
	p, err := sb.Start(r.Context(), cmd)
	if err != nil {
		return nil, startError(err)
	}
	return describeProcess(r.Context(), sb, p), nil
}

func listProcesses(r *route.Request, sb live, _ *route.None) (*api.List[api.Process], error) {
	return listOf(sb.Processes(), func(p *sandbox.Process) api.Process { return *describeProcess(r.Context(), sb, p) }), nil
}

func followProcess(r *route.Request, p *sandbox.Process, _ *route.None) (*route.None, error) {
	r.Stream()
	out := newEvents(r)
	defer out.close()
	return nil, out.exit(p.Attach(r.Context(), out.stdout, out.stderr))
}

// inputs has a turn for each process that has been written to, by its id.
type inputs struct{ turns sync.Map }

// sendInput writes one body at a time. A write cannot be taken back, so one whose
// client has left keeps the turn: that bounds what a process that never reads can hold.
func sendInput(r *route.Request, sb live, in *api.Input) (*route.None, error) {
	p, err := findProcess(r, sb)
	if err != nil {
		return nil, err
	}
	data, err := dataOf(in.Bytes)
	if err != nil {
		return nil, err
	}
	all := fleet.Attached[inputs](sb.Live)
	found, known := all.turns.LoadOrStore(p.ID(), make(chan struct{}, 1))
	if !known {
		go func() {
			<-p.Done()
			all.turns.Delete(p.ID())
		}()
	}
	turn, done := found.(chan struct{}), make(chan error, 1)
	select {
	case turn <- struct{}{}:
	case <-r.Context().Done():
		return nil, context.Cause(r.Context())
	}
	go func() {
		defer func() { <-turn }()
		var err error
		if len(data) > 0 {
			_, err = p.Stdin().Write(data)
		}
		if err == nil && in.Close {
			err = p.Stdin().Close()
		}
		done <- err
	}()
	select {
	case err = <-done:
	case <-r.Context().Done():
		return nil, context.Cause(r.Context())
	}
	if err != nil && sb.Err() == nil {
		return nil, api.Conflict.Errorf("process %d takes no more input", p.ID())
	}
	return nil, err
}
