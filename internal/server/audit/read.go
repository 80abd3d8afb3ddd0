package audit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	usualLimit = 100
	maxLimit   = 1000
	maxPage    = 4 << 20 // in bytes
)

// Routes adds the log's routes.
func (l *Log) Routes(a *route.API) {
	route.Handle(a, route.Op{
		ID: "listAudit", Pattern: "GET /v1/audit", Need: route.Approve, Tag: "audit",
		Summary: "Read or follow the audit log", Streams: api.AuditEvent{},
		Query: []route.Param{
			{Name: "subject", Type: "string", Doc: "Only the records of this sandbox, run, snapshot or key, by its id, or of this secret."},
			{Name: "action", Type: "string", Doc: "Only the records of this action, such as egress."},
			{Name: "after", Type: "string", Doc: "Later records than this cursor, oldest first: pass next here. 0 is the start."},
			{Name: "before", Type: "string", Doc: "Earlier records than this cursor. Without after, the newest is first: pass next here."},
			{Name: "limit", Type: "integer", Doc: "From 1 to 1000. The default is 100."},
			{Name: "follow", Type: "boolean", Doc: "Stream the last records, or all that follow after, oldest first, and then new ones."},
		},
	}, l.list)
}

// query is for the records between two cursors.
type query struct {
	tenant, subject, action string
	after, before           int64
	oldestFirst             bool
	limit                   int
}

func parseQuery(r *route.Request) (q query, err error) {
	q = query{tenant: r.Caller.Tenant, subject: r.Param("subject"), action: r.Param("action"), before: math.MaxInt64, oldestFirst: r.Param("after") != ""}
	if storable(q.subject) != q.subject || storable(q.action) != q.action {
		return q, api.Invalid.Errorf("a subject or an action is text of at most %d bytes", maxName)
	}
	for name, cursor := range map[string]*int64{"after": &q.after, "before": &q.before} {
		if text := r.Param(name); text != "" {
			if *cursor, err = strconv.ParseInt(text, 10, 64); err != nil || *cursor < 0 {
				return q, api.Invalid.Errorf("the parameter %s must be the cursor of a record", name)
			}
		}
	}
	if r.Bool("follow") && r.Param("before") != "" {
		return q, api.Invalid.Errorf("the parameters follow and before do not go together")
	}
	q.limit, err = r.Int("limit", 1, maxLimit, usualLimit)
	return q, err
}

func (l *Log) list(r *route.Request, _ *route.None) (*api.List[api.AuditRecord], error) {
	q, err := parseQuery(r)
	if err != nil {
		return nil, err
	}
	if err := l.Sync(r.Context()); err != nil {
		return nil, errors.Join(api.Unavailable.Errorf("the audit log cannot be written, so it is not whole"), err)
	}
	if r.Bool("follow") {
		return nil, l.follow(r, q)
	}
	return l.read(r.Context(), q)
}

func (l *Log) follow(r *route.Request, q query) error {
	for ; ; q.oldestFirst, q.limit = true, maxLimit {
		news := l.next(q.tenant) // before the read, so that no write falls between them
		page, err := l.read(r.Context(), q)
		if err != nil {
			return err
		} else if !q.oldestFirst {
			slices.Reverse(page.Items)
		}
		stream := r.Stream()
		for _, record := range page.Items {
			if err := stream.Send(api.AuditEvent{Type: "record", Record: &record}); err != nil {
				return err
			}
			q.after, _ = strconv.ParseInt(record.Cursor, 10, 64) // read wrote it
		}
		if page.Next != "" {
			continue
		}
		select {
		case <-news:
		case <-time.After(l.poll):
		case <-r.Context().Done():
			return context.Cause(r.Context())
		case <-l.life.Done():
			return api.Unavailable.Errorf("the server is stopping")
		}
	}
}

var errPageFull = errors.New("the page is full")

func (l *Log) read(ctx context.Context, q query) (*api.List[api.AuditRecord], error) {
	text := `SELECT seq, recorded, action, key_id, subject, detail FROM paddock_audit WHERE tenant = $1 AND seq > $2 AND seq < $3`
	args := []any{q.tenant, q.after, q.before, q.limit + 1}
	for _, filter := range [][2]string{{"subject", q.subject}, {"action", q.action}} {
		if filter[1] != "" {
			args = append(args, filter[1])
			text += fmt.Sprintf(" AND %s = $%d", filter[0], len(args))
		}
	}
	if text += " ORDER BY seq"; !q.oldestFirst {
		text += " DESC"
	}
	page, size := &api.List[api.AuditRecord]{Items: []api.AuditRecord{}}, 0
	err := l.st.Each(ctx, func(scan state.Scan) error {
		if n := len(page.Items); n == q.limit || size >= maxPage {
			page.Next = page.Items[n-1].Cursor
			return errPageFull
		}
		var r api.AuditRecord
		var seq, recorded int64
		var detail string
		if err := scan(&seq, &recorded, &r.Action, &r.Key, &r.Subject, &detail); err != nil {
			return err
		}
		r.Cursor, r.Time, r.Detail = strconv.FormatInt(seq, 10), time.UnixMilli(recorded).UTC(), api.JSON(detail)
		page.Items, size = append(page.Items, r), size+recordCost+len(detail)
		return nil
	}, text+" LIMIT $4", args...)
	if err != nil && !errors.Is(err, errPageFull) {
		return nil, err
	}
	return page, nil
}
