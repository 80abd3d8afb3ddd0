package e2b

import "net/http"

// Transport lets a test say where hosts are, and whom to trust.
func (b *Backend) Transport() *http.Transport { return b.client.http.Transport.(*http.Transport) }
