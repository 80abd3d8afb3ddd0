package route

import "io"

// The media types of bodies that are not JSON.
const (
	BytesType = "application/octet-stream"
	TarType   = "application/x-tar"
)

// Attachment returns a writer for an answer that a guest has shaped, which a browser
// saves and never shows. An error before the first write still gets its status.
func (r *Request) Attachment(mediaType string) io.Writer {
	h := r.W.Header()
	h.Set("Content-Type", mediaType)
	h.Set("Content-Disposition", "attachment")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	return r.W
}
