package inbox

import (
	"context"
	"errors"
	"math"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// pageBytes is where a listing ends early.
const pageBytes = 8 << 20

// Routes adds the inbox's routes.
func (in *Inbox) Routes(a *route.API) {
	const tag = "Approvals"
	route.Handle(a, route.Op{
		ID: "listApprovals", Pattern: "GET /v1/approvals", Need: route.Approve, Tag: tag, Summary: "List what waits for an answer, oldest first",
		Query: []route.Param{{Name: "cursor", Type: "string", Doc: "The last page's next."}, {Name: "limit", Type: "integer", Doc: "From 1 to 1,000. The default is 100."}},
	}, in.list)
	route.Handle(a, route.Op{ID: "getApproval", Pattern: "GET /v1/approvals/{approval}", Need: route.Approve, Tag: tag, Summary: "Show an approval, with its script"}, in.show)
	route.Handle(a, route.Op{ID: "answerApproval", Pattern: "POST /v1/approvals/{approval}", Need: route.Approve, Tag: tag, Summary: "Approve or deny", MaxBody: 64 << 10}, in.answer)
}

var errPageFull = errors.New("the page is full")

func (in *Inbox) list(r *route.Request, _ *route.None) (*api.List[api.Approval], error) {
	limit, err := r.Int("limit", 1, 1000, 100)
	if err != nil {
		return nil, err
	}
	last := 0
	if r.Param("cursor") != "" {
		if last, err = r.Int("cursor", 0, math.MaxInt, 0); err != nil {
			return nil, api.Invalid.Errorf("the cursor is not one that a listing gave")
		}
	}
	page, size := &api.List[api.Approval]{Items: []api.Approval{}}, 0
	err = in.st.Each(r.Context(), func(scan state.Scan) error {
		if len(page.Items) == limit || size > pageBytes {
			page.Next = strconv.Itoa(last)
			return errPageFull
		}
		var a api.Approval
		var body []byte
		err := scan(&last, &a.ID, &body)
		if err == nil {
			err = in.st.Unseal(body, purpose("body", r.Caller.Tenant, a.ID), &a)
		}
		page.Items, size = append(page.Items, a), size+len(body)
		return err
	}, `SELECT place, id, body FROM paddock_approvals WHERE tenant = $1 AND place > $2 AND alive > $3 AND verdict IS NULL ORDER BY place LIMIT $4`,
		r.Caller.Tenant, last, now(), limit+1)
	if err != nil && !errors.Is(err, errPageFull) {
		return nil, err
	}
	return page, nil
}

func (in *Inbox) show(r *route.Request, _ *route.None) (*api.Approval, error) {
	a, err := in.get(r.Context(), in.st.Conn, r.Caller.Tenant, r.PathValue("approval"))
	if errors.Is(err, errAnswered) {
		return nil, errGone
	} else if err == nil && a.Kind == kindScript {
		a.Source, err = in.runs.Source(r.Context(), r.Caller.Tenant, a.Run)
	}
	return a, err
}

func (in *Inbox) answer(r *route.Request, v *api.Verdict) (*api.Answered, error) {
	// A client that leaves must not come between a verdict and its record in the log.
	ctx := context.WithoutCancel(r.Context())
	var d Decision
	err := in.st.Exclusive(ctx, func(tx state.Conn) (err error) {
		d, err = in.Decide(ctx, tx, r.Caller, r.PathValue("approval"), *v)
		return err
	})
	if err == nil {
		err = in.Announce(r.Context(), d)
	}
	if err != nil {
		return nil, err
	}
	switch d.approval.Kind {
	case kindEgress:
		return &api.Answered{}, in.awaitHolder(r.Context(), d.approval.ID)
	case kindTask: // Its caller goes on with it.
		return &api.Answered{}, nil
	}
	run, err := in.runs.Answered(r.Context(), r.Caller.Tenant, d.approval.Run)
	return &api.Answered{Run: run}, err
}
