package egress

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/egress/mask"
)

var (
	errUnmaskable = errors.New("its reply is encoded in a way in which secrets cannot be masked")
	errUpgrade    = errors.New("the upstream switched to a protocol that was not asked for")
)

// clean makes an upstream's reply fit for the sandbox.
func (x *exchange) clean(resp *http.Response) error {
	h := resp.Header
	upgraded := resp.StatusCode == http.StatusSwitchingProtocols
	if _, writable := resp.Body.(io.Writer); resp.StatusCode < 200 && (!upgraded || !x.webSocket || !isWebSocket(h) || !writable) {
		return errUpgrade
	}
	dropHopHeaders(h)
	x.hidesProxy.Header(h)
	if x.masker.Header(h); upgraded {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
	}
	page := x.hidesProxy != nil && mayBeProxyPage(resp)
	if upgraded || x.masker == nil && !page {
		return nil
	}
	var body io.Reader = resp.Body
	if codings := mask.Codings(h["Content-Encoding"]); codings != nil {
		var err error
		if body, err = mask.Decode(body, codings); err != nil || resp.StatusCode == http.StatusPartialContent {
			return errUnmaskable
		}
		for _, name := range [...]string{"Content-Encoding", "Content-Length", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest"} {
			delete(h, name)
		}
		resp.ContentLength = -1
	}
	if page {
		masked := &maskedBody{x.hidesProxy.Delayed(body), resp.Body, x.hidesProxy, resp}
		body, resp.Body = masked, masked
	}
	if x.masker != nil {
		// An event ends in a blank line, which starts no secret, so it is never held up.
		prompt := resp.ContentLength < 0 && !strings.HasPrefix(h.Get("Content-Type"), "text/event-stream")
		resp.Body = &maskedBody{x.masker.Reader(body, prompt), resp.Body, x.masker, resp}
	}
	return nil
}

// mayBeProxyPage is false for an upstream's streams and compressed files, which masking
// would hold up or change.
func mayBeProxyPage(resp *http.Response) bool {
	html := strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	return resp.StatusCode >= 400 || resp.Header["Content-Encoding"] == nil && (resp.ContentLength >= 0 || html)
}

type maskedBody struct {
	reader io.Reader
	io.Closer
	masker *mask.Masker
	resp   *http.Response
}

func (b *maskedBody) Read(p []byte) (int, error) {
	n, err := b.reader.Read(p)
	if err != nil {
		b.masker.Header(b.resp.Trailer)
		if !errors.Is(err, io.EOF) && b.masker.String(err.Error()) != err.Error() {
			err = errors.New(b.masker.String(err.Error())) // it quotes a malformed trailer
		}
	}
	return n, err
}
