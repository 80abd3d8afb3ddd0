// Package workspace serves the work in a sandbox: commands, cells, files and patches.
package workspace

import (
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// Routes adds the routes.
func Routes(a *route.API, f *fleet.Fleet) {
	rs := routes{a, f}
	rs.commands()
	rs.processes()
	rs.cells()
	rs.files()
	rs.patches()
}

type routes struct {
	api   *route.API
	fleet *fleet.Fleet
}

// live is the running sandbox that a request names.
type live struct {
	*fleet.Live
	fleet *fleet.Fleet
}

// tell returns what the caller may know of an error that goes in an answer of success.
func (sb live) tell(err error) string { return route.Classify(sb.fleet.Explain(err)).Message }

// handle adds a route below a sandbox's path. It wakes the sandbox, and explains its errors.
func handle[In, Out any](rs routes, op route.Op, work func(*route.Request, live, *In) (*Out, error)) {
	op.Pattern, op.Need = strings.Replace(op.Pattern, " ", " /v1/sandboxes/{sandbox}", 1), route.Work
	route.Handle(rs.api, op, func(r *route.Request, in *In) (*Out, error) {
		sb, err := rs.fleet.Use(r.Context(), r.Caller.Tenant, r.PathValue("sandbox"))
		if err != nil {
			return nil, err
		}
		out, err := work(r, live{sb, rs.fleet}, in)
		return out, rs.fleet.Explain(err)
	})
}

func listOf[From, To any](all []From, convert func(From) To) *api.List[To] {
	list := &api.List[To]{Items: make([]To, len(all))}
	for i, item := range all {
		list.Items[i] = convert(item)
	}
	return list
}
