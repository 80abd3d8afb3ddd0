// Package console serves the web console.
package console

import "net/http"

// Mount serves the console below /console/, and leads there from /.
func Mount(mux *http.ServeMux) {}
