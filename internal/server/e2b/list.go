package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const maxPage = 100

func (s *service) list(r *request) error {
	f, err := filterOf(r.URL.Query())
	if err != nil {
		return err
	}
	all, err := s.fleet.List(r.Context(), r.by.Tenant)
	if err != nil {
		return err
	}
	var found []e2bwire.Detail
	for _, i := range all {
		if d := detail(i); f.passes(d) {
			found = append(found, d)
		}
	}
	found, err = page(r, found, func(d e2bwire.Detail) string { return place(d.StartedAt, d.SandboxID) })
	if err != nil {
		return err
	}
	return route.WriteJSON(r.w, http.StatusOK, found)
}

// filter's zero value passes all.
type filter struct {
	states   []string
	metadata map[string]string
	template string
	after    time.Time
}

func filterOf(query url.Values) (f filter, err error) {
	f.template, f.metadata = query.Get("template"), map[string]string{}
	f.states = strings.FieldsFunc(strings.Join(query["state"], ","), func(c rune) bool { return c == ',' })
	if slices.ContainsFunc(f.states, func(state string) bool { return state != running && state != paused }) {
		return f, api.Invalid.Errorf("a state is running or paused")
	}
	if text := query.Get("startedAfter"); text != "" {
		if f.after, err = time.Parse(time.RFC3339, text); err != nil {
			return f, api.Invalid.Errorf("startedAfter must be a time such as 2026-01-31T12:00:00Z")
		}
	}
	// The clients escape each key and value, and then again as they join them.
	pairs, err := url.ParseQuery(query.Get("metadata"))
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		f.metadata[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	if err != nil {
		return f, api.Invalid.Errorf("the filter on metadata is malformed: %v", err)
	}
	return f, nil
}

func (f filter) passes(d e2bwire.Detail) bool {
	for key, want := range f.metadata {
		if value, has := d.Metadata[key]; !has || value != want {
			return false
		}
	}
	return (len(f.states) == 0 || slices.Contains(f.states, d.State)) && cmp.Or(f.template, d.TemplateID) == d.TemplateID && !d.StartedAt.Before(f.after)
}

// place sorts by time, and is the token for what follows, even once its item has gone.
func place(t time.Time, id string) string { return fmt.Sprintf("%020d-%s", t.UnixNano(), id) }

// page returns the items that a request asks for, newest first by default, and sets the
// header that leads to the rest.
func page[T any](r *request, all []T, placeOf func(T) string) ([]T, error) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	sign, known := map[string]int{"": -1, "desc": -1, "asc": 1}[query.Get("order")]
	if err != nil || limit < 1 || limit > maxPage || !known {
		return nil, api.Invalid.Errorf("the limit must be from 1 to %d, and the order asc or desc", maxPage)
	}
	if last := query.Get("nextToken"); last != "" {
		if digits, _, _ := strings.Cut(last, "-"); len(digits) != 20 {
			return nil, api.Invalid.Errorf("nextToken is not one that this server gave")
		}
		all = slices.DeleteFunc(all, func(item T) bool { return sign*strings.Compare(placeOf(item), last) <= 0 })
	}
	slices.SortFunc(all, func(a, b T) int { return sign * strings.Compare(placeOf(a), placeOf(b)) })
	if len(all) > limit {
		all = all[:limit]
		r.w.Header().Set(e2bwire.HeaderNextToken, placeOf(all[limit-1]))
	}
	return append([]T{}, all...), nil
}
