package server

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// openRoutes adds the routes that need no key. They tell nothing of any tenant.
func (s *Server) openRoutes(mux *http.ServeMux) {
	ok := func(w http.ResponseWriter, _ *http.Request) {
		_ = route.WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
	}
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		if s.stopping.Load() {
			route.Fail(w, r, api.Unavailable.Errorf("the server is shutting down"))
		} else if err := s.state.Get(ctx, []any{new(int)}, `SELECT count(*) FROM paddock_schema`); err != nil {
			route.Fail(w, r, api.Unavailable.Errorf("the database does not answer"))
			route.Track(w).Err = err
		} else {
			ok(w, r)
		}
	})
	document := sync.OnceValues(s.api.Document)
	mux.HandleFunc("GET /v1/openapi.json", func(w http.ResponseWriter, r *http.Request) {
		data, err := document()
		if err == nil {
			err = route.WriteJSON(w, http.StatusOK, api.JSON(data))
		}
		if err != nil {
			route.Fail(w, r, err)
		}
	})
	const others = "/v1/"
	mux.HandleFunc(others, func(w http.ResponseWriter, r *http.Request) {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != others {
				allowed = append(allowed, method)
			}
		}
		e := api.NotFound.Errorf("there is no such route: /v1/openapi.json lists them")
		if allowed != nil {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			e = &api.Error{Status: http.StatusMethodNotAllowed, Code: api.Invalid.Name, Message: "this route takes only " + w.Header().Get("Allow")}
		}
		route.Fail(w, r, e)
	})
}

// inert keeps a browser from running or keeping whatever an answer holds. The console sets its own policy.
func inert(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
