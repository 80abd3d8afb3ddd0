// Package e2b serves E2B's wire API, for its unmodified clients. docs/e2b.md describes it.
package e2b

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/ports"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/snapshots"
)

// maxBody bounds the body of a control call.
const maxBody = 1 << 20

type service struct {
	gate      route.Gate
	fleet     *fleet.Fleet
	ports     *ports.Proxy
	snapshots *snapshots.Service
}

// Mount adds the routes.
func Mount(mux *http.ServeMux, gate route.Gate, f *fleet.Fleet, p *ports.Proxy, saved *snapshots.Service) {
	s := &service{gate, f, p, saved}
	for pattern, serve := range s.controls() {
		mux.HandleFunc(pattern, s.withKey(serve))
	}
	for pattern, what := range notServed {
		mux.HandleFunc(pattern, s.withKey(func(*request) error { return api.Invalid.Errorf("Paddock does not serve %s", what) }))
	}
	for _, r := range envd.Routes() {
		mux.HandleFunc(r.Pattern, s.withToken(r))
	}
	mux.HandleFunc("GET /health", s.health)
	for _, pattern := range notServedWithin {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			answer.FailRPC(route.Track(w), r, api.Invalid.Errorf("Paddock does not serve this call of E2B's daemon"))
		})
	}
}

func (s *service) controls() map[string]func(*request) error {
	return map[string]func(*request) error{
		"POST /sandboxes":                      withBody(s.create),
		"POST /v2/sandboxes":                   withBody(s.create),
		"GET /v2/sandboxes":                    s.list,
		"GET /sandboxes/{sandbox}":             s.get,
		"DELETE /sandboxes/{sandbox}":          s.kill,
		"POST /sandboxes/{sandbox}/connect":    withBody(s.connect),
		"POST /v2/sandboxes/{sandbox}/connect": withBody(s.connect),
		"POST /sandboxes/{sandbox}/timeout":    withBody(s.setTimeout),
		"POST /sandboxes/{sandbox}/pause":      withBody(s.pause),
		"PUT /sandboxes/{sandbox}/network":     withBody(s.setNetwork),
		"POST /sandboxes/{sandbox}/fork":       withBody(s.fork),
		"POST /sandboxes/{sandbox}/snapshots":  withBody(s.takeSnapshot),
		"GET /snapshots":                       s.listSnapshots,
		"DELETE /templates/{snapshot}":         s.deleteSnapshot,
	}
}

const (
	otherCalls = "this call of E2B's API"
	templates  = "template builds, tags and aliases: the operator offers images instead"
	volumes    = "volumes"
	secrets    = "E2B's stored secrets: give a header's value in the network rules"
)

// notServed names what lies at the other paths that the clients know.
var notServed = map[string]string{
	"/sandboxes": otherCalls, "/sandboxes/": otherCalls, "/v2/": otherCalls,
	"GET /sandboxes/metrics": "metrics of sandboxes", "GET /sandboxes/{sandbox}/metrics": "metrics of sandboxes",
	"DELETE /templates/tags": templates, "/templates": templates, "/templates/": templates, "/v2/templates/": templates, "/v3/": templates,
	"/volumes": volumes, "/volumes/": volumes, "/volumecontent/": volumes,
	"/secrets": secrets, "/secrets/": secrets,
}

var notServedWithin = []string{e2bwire.ProcessService, e2bwire.FileService, "/files/", "/envs"}

// request is a control call whose key has been accepted.
type request struct {
	*http.Request
	w  http.ResponseWriter
	by route.Caller
}

func (r *request) sandbox() string { return r.PathValue("sandbox") }

// done answers without a body, unless there is an error.
func (r *request) done(err error) error {
	if err == nil {
		r.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *service) withKey(serve func(*request) error) http.HandlerFunc {
	return func(plain http.ResponseWriter, r *http.Request) {
		w, key := route.Track(plain), r.Header.Get(e2bwire.HeaderKey)
		if key == "" {
			key = route.KeyOf(r)
		}
		ctx, by, done, err := s.gate.Admit(r.Context(), key)
		if err == nil {
			defer done()
			r, w.Key = r.WithContext(ctx), by.Key
			r.Body = route.LimitBody(w, r, maxBody)
			err = by.Require(route.Work, "use E2B's API")
		}
		if err == nil {
			err = serve(&request{r, w, by})
		}
		if err != nil {
			answer.Fail(w, r, err)
		}
	}
}

// withBody refuses a field that it does not know, which might have asked for a restriction.
func withBody[In any](serve func(*request, In) error) func(*request) error {
	return func(r *request) error {
		var in In
		if err := answer.Read(r.Request, &in, true); err != nil {
			return err
		}
		return serve(r, in)
	}
}
