package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func get(path string, headers ...string) *httptest.ResponseRecorder {
	mux := http.NewServeMux()
	Mount(mux)
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	mux.ServeHTTP(w, r)
	return w
}

func TestFiles(t *testing.T) {
	for name, mediaType := range map[string]string{"": "text/html", "console.js": "text/javascript", "console.css": "text/css", "icon.svg": "image/svg+xml"} {
		w := get("/console/" + name)
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Type"), mediaType) || w.Body.Len() == 0 {
			t.Fatalf("%q: %d %v %.200s", name, w.Code, w.Header(), w.Body)
		}
		for _, directive := range []string{"default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
			if !strings.Contains(w.Header().Get("Content-Security-Policy"), directive) {
				t.Errorf("%q lacks %s", name, directive)
			}
		}
		if again := get("/console/"+name, "If-None-Match", w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%q, with its tag: %d", name, again.Code)
		}
	}
}

func TestOtherPaths(t *testing.T) {
	for _, path := range []string{"/", "/console"} {
		if to := get(path).Header().Get("Location"); to != "/console/" {
			t.Errorf("%s leads to %q", path, to)
		}
	}
	for _, path := range []string{"/console/main.ts", "/console/web/index.html", "/console/%2e%2e%2fconsole.go", "/other"} {
		if w := get(path); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}

func TestBuildReadsOnlyItsSources(t *testing.T) {
	const onDisk = "web/ui/dom.ts"
	if _, err := fs.Stat(sources, onDisk); err != nil {
		t.Fatal(err)
	}
	_, err := build(fstest.MapFS{"web/main.ts": {Data: []byte(`import "./ui/dom.ts";`)}, "web/styles/main.css": {}})
	if err == nil || !strings.Contains(err.Error(), onDisk) {
		t.Errorf("an import that is only on the disk: %v", err)
	}
}
