// Package envd serves, from the host, what E2B's daemon and code interpreter serve from
// within a sandbox. Whoever calls a route has checked the caller.
package envd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Version tells the clients what they may ask for. Later ones add file metadata and richer watches.
const Version = "0.5.7"

// State is what lasts from one call to the next, as long as a sandbox's processes.
// The zero value is ready.
type State struct {
	user      defaultUser
	processes processTable
	watchers  watcherTable
	contexts  contextTable
}

// Call is a request to a running sandbox.
type Call struct {
	W       http.ResponseWriter
	R       *http.Request
	Sandbox *sandbox.Sandbox
	About   e2bwire.Sandbox
	State   *State
	// Explain turns an error of package sandbox into an [*api.Error].
	Explain func(error) error
}

// Route is a kind of call.
type Route struct {
	Pattern string
	MaxBody int64
	// Fail answers with an error.
	Fail func(http.ResponseWriter, *http.Request, error)
	// Signed, if set, is the operation for which a signature can stand in for the token.
	Signed string
	// Traffic means that the clients may send the traffic token alone.
	Traffic bool

	serve func(*Call) error
}

// Serve answers a call, unless it returns an error for Fail.
func (r Route) Serve(c *Call) error { return c.explain(r.serve(c)) }

// Routes lists the routes.
func Routes() []Route {
	const processes, files = "POST " + e2bwire.ProcessService, "POST " + e2bwire.FileService
	interpreter := func(pattern string, serve func(*Call) error) Route {
		return Route{Pattern: pattern, MaxBody: route.DefaultMaxBody, Fail: answer.Fail, Traffic: true, serve: serve}
	}
	return []Route{
		streaming(processes+"Start", (*Call).start),
		streaming(processes+"Connect", (*Call).connect),
		unary(processes+"List", (*Call).listProcesses),
		unary(processes+"SendInput", (*Call).sendInput),
		unary(processes+"CloseStdin", (*Call).closeStdin),
		unary(processes+"SendSignal", (*Call).signal),
		unary(processes+"Update", (*Call).resize),
		{Pattern: processes + "StreamInput", MaxBody: maxUpload, Fail: answer.FailRPC, serve: (*Call).streamInput},

		unary(files+"Stat", (*Call).stat),
		unary(files+"ListDir", (*Call).listFolder),
		unary(files+"MakeDir", (*Call).makeFolder),
		unary(files+"Move", (*Call).move),
		unary(files+"Remove", (*Call).remove),
		streaming(files+"WatchDir", (*Call).watch),
		unary(files+"CreateWatcher", (*Call).createWatcher),
		unary(files+"GetWatcherEvents", (*Call).watcherEvents),
		unary(files+"RemoveWatcher", (*Call).removeWatcher),
		{Pattern: "GET /files", Fail: answer.Fail, Signed: "read", serve: (*Call).download},
		{Pattern: "POST /files", MaxBody: maxUpload, Fail: answer.Fail, Signed: "write", serve: (*Call).upload},

		interpreter("POST /execute", (*Call).execute),
		interpreter("GET /contexts", (*Call).listContexts),
		interpreter("POST /contexts", (*Call).createContext),
		interpreter("DELETE /contexts/{context}", (*Call).removeContext),
		interpreter("POST /contexts/{context}/restart", (*Call).restartContext),
	}
}

func unary[In, Out any](pattern string, serve func(*Call, In) (Out, error)) Route {
	return Route{Pattern: pattern, MaxBody: route.DefaultMaxBody, Fail: answer.FailRPC, serve: func(c *Call) error {
		var in In
		if err := answer.Read(c.R, &in, false); err != nil {
			return err
		}
		out, err := serve(c, in)
		if err != nil {
			return err
		}
		return route.WriteJSON(c.W, http.StatusOK, out)
	}}
}

// streaming is for an RPC with one request, and many messages in its answer.
func streaming[In any](pattern string, serve func(*Call, In, timing) error) Route {
	return Route{Pattern: pattern, MaxBody: route.DefaultMaxBody, Fail: answer.FailRPC, serve: func(c *Call) error {
		var in In
		t, err := timingOf(c.R)
		if err == nil {
			err = answer.ReadFrame(c.R, &in)
		}
		if errors.Is(err, io.EOF) {
			return api.Invalid.Errorf("the request has no message")
		} else if err == nil { // The server notices that a client has left only once it has all the body.
			_, err = io.Copy(io.Discard, c.R.Body)
		}
		if err == nil {
			err = serve(c, in, t)
		}
		if err != nil {
			return err
		}
		return answer.Send(c.W, e2bwire.EndFrame(nil))
	}}
}

// timing is how long a stream may last, where zero is for ever, and how long it may be quiet.
type timing struct{ timeout, keepalive time.Duration }

const maxQuiet = 15 * time.Second

func timingOf(r *http.Request) (timing, error) {
	ms, err := strconv.ParseUint(cmp.Or(r.Header.Get(e2bwire.HeaderTimeout), "0"), 10, 40)
	if err != nil {
		return timing{}, api.Invalid.Errorf("%s must be a number of milliseconds", e2bwire.HeaderTimeout)
	}
	t := timing{time.Duration(ms) * time.Millisecond, maxQuiet}
	if seconds, err := strconv.ParseUint(r.Header.Get(e2bwire.HeaderKeepalive), 10, 16); err == nil && seconds > 0 {
		t.keepalive = min(time.Duration(seconds)*time.Second, maxQuiet)
	}
	return t, nil
}

// relay sends frames until they end, with a message to keep a quiet stream alive.
func (c *Call) relay(frames <-chan []byte, t timing, keepalive any) error {
	var deadline <-chan time.Time
	if t.timeout > 0 {
		deadline = time.After(t.timeout)
	}
	for ticks := time.Tick(t.keepalive); ; {
		var err error
		select {
		case frame, more := <-frames:
			if !more {
				return nil
			}
			err = answer.Send(c.W, frame)
		case <-ticks:
			err = answer.Send(c.W, frameOf(keepalive))
		case <-deadline:
			err = answer.Deadline.Errorf("the time is up, after %v", t.timeout)
		case <-c.ctx().Done():
			err = context.Cause(c.ctx())
		}
		if err != nil {
			return err
		}
	}
}

func frameOf(message any) []byte {
	frame, _ := e2bwire.Frame(message) // The messages of streams always encode.
	return frame
}

func (c *Call) ctx() context.Context { return c.R.Context() }

func (c *Call) explain(err error) error {
	if limit, ok := errors.AsType[*sandbox.LimitError](err); errors.Is(err, sandbox.ErrClosed) {
		return answer.Gone
	} else if ok && limit.Limit == sandbox.LimitDisk {
		return answer.NoSpace.Errorf("%s", limit)
	} else if ok && limit.Limit == sandbox.LimitTimeout {
		return answer.Deadline.Errorf("%s", limit)
	}
	return c.Explain(err)
}
