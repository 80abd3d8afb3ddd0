// Package console serves the web console.
//
// The page is a client of the REST API like any other, so its files need no key. They are
// made from the TypeScript and CSS in web/ on the first request.
package console

import (
	"bytes"
	"cmp"
	"net/http"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// contentPolicy lets the page run its own script and reach its own server, and no more.
// With no Trusted Types policy allowed, no string can become markup or code.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var files = sync.OnceValues(func() (map[string]file, error) { return build(sources) })

// Mount serves the console below /console/, and leads there from /.
func Mount(mux *http.ServeMux) {
	mux.Handle("GET /{$}", http.RedirectHandler("/console/", http.StatusFound))
	mux.HandleFunc("GET /console/", serve)
}

func serve(w http.ResponseWriter, r *http.Request) {
	all, err := files()
	if err != nil {
		route.Fail(w, r, err)
		return
	}
	name := cmp.Or(r.URL.Path[len("/console/"):], "index.html")
	f, ok := all[name]
	if !ok {
		route.Fail(w, r, api.NotFound.Errorf("the console has no such file"))
		return
	}
	h := w.Header()
	h.Set("Content-Type", f.mediaType)
	h.Set("ETag", f.tag)
	h.Set("Cache-Control", "no-cache")
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(f.data))
}
