package egress

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/egress/mask"
)

// hopHeaders concern one connection, and are never passed on.
var hopHeaders = [...]string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

func dropHopHeaders(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopHeaders {
		delete(h, name)
	}
}

// isWebSocket tells the one upgrade that is passed on. After another, such as h2c,
// the connection would carry requests that no rule sees.
func isWebSocket(h http.Header) bool {
	return strings.EqualFold(h.Get("Upgrade"), "websocket") && httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade")
}

// settleHeader does to the request's header all that sending would, so that rules and
// people judge what the upstream will see.
func (x *exchange) settleHeader() {
	h := x.in.Header
	trailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	if dropHopHeaders(h); trailers {
		h.Set("Te", "trailers")
	}
	if x.webSocket {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
	}
	for _, values := range h {
		for i := range values {
			values[i] = strings.Trim(values[i], " \t")
		}
	}
	if agent := h.Get("User-Agent"); agent != "" { // net/http sends only the first
		h.Set("User-Agent", agent)
	} else {
		delete(h, "User-Agent")
	}
	if cookie := strings.Join(h["Cookie"], "; "); cookie != "" {
		h.Set("Cookie", cookie)
	} else {
		delete(h, "Cookie")
	}
	delete(h, "Host") // HTTP/2 may have one beside its authority
	delete(h, "Content-Length")
	empty := x.in.ContentLength == 0 && (x.from != nil || x.in.Body == nil || x.in.Body == http.NoBody)
	if x.in.ContentLength > 0 || empty && slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, x.to.Method) {
		h.Set("Content-Length", strconv.FormatInt(x.in.ContentLength, 10))
	}
}

// keepReplyReadable asks for nothing in which secrets cannot be masked.
func keepReplyReadable(h http.Header) {
	accept := mask.Accept(h["Accept-Encoding"])
	if h["Range"] != nil {
		accept = "identity" // part of a compressed body cannot be read
	}
	h.Set("Accept-Encoding", accept)
	h.Del("Sec-Websocket-Extensions")
}

// replaceHeader sets a header, and drops its spellings with "_", which some servers would merge with it.
func replaceHeader(h http.Header, name, value string) {
	maps.DeleteFunc(h, func(other string, _ []string) bool { return strings.EqualFold(dashed(other), dashed(name)) })
	h[name] = []string{value}
}

// passTrailers gives out the trailers that the request announced, except for the names
// that the gateway sets: some servers merge trailers into the header.
func (x *exchange) passTrailers(out *http.Request, v verdict) {
	if len(x.in.Trailer) == 0 || out.Body == nil {
		return
	}
	taken := map[string]bool{"host": true}
	for _, name := range v.Headers {
		taken[foldName(name)] = true
	}
	out.Trailer = http.Header{}
	for name := range x.in.Trailer {
		if !taken[foldName(name)] && !describesForward(name) {
			out.Trailer[name] = nil
		}
	}
	out.Body = &trailingBody{out.Body, x.in.Trailer, out.Trailer}
}

// trailingBody fills in the names of to when it ends.
type trailingBody struct {
	io.ReadCloser
	from, to http.Header
}

func (b *trailingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		for name := range b.to {
			b.to[name] = b.from[name]
		}
	}
	return n, err
}
