package egress

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/egress/mask"
	"github.com/paddock-sandbox/paddock/internal/egress/reading"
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

// exchange is one request on its way through the gateway, from a sandbox or from RoundTrip.
type exchange struct {
	*Gateway
	to      Request
	in      *http.Request // its Header is ours to change
	from    *handler      // nil for RoundTrip
	refused bool          // its Host does not agree with its connection
	upload  *upload

	body      io.ReadCloser
	webSocket bool
	masker    *mask.Masker
	flow      *flow
	cancel    context.CancelCauseFunc
}

// run decides, acts and writes the record. Call end when the reply has been read.
func (x *exchange) run(ctx context.Context) (*http.Response, error) {
	h := x.in.Header
	x.webSocket = isWebSocket(h) && x.in.ProtoMajor == 1 && x.from != nil
	trailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	if dropHopHeaders(h); trailers { // first, so that rules judge what the upstream will see
		h.Set("Te", "trailers")
	}
	if x.webSocket {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
	}
	if x.to.Header, x.body = h, x.in.Body; x.upload != nil {
		x.body = x.upload
	}

	s := x.state.Load()
	v := x.decide(s, x.to)
	if x.refused && v.Action != ActionDeny {
		v = denied(ReasonHostMismatch, "")
	}
	record := recordOf(x.to, v)
	resp, err := x.act(ctx, s, v, &record)
	if record.note(err); err == nil {
		record.Status = resp.StatusCode
	}
	record.Error = x.masker.String(record.Error) // net/http quotes a malformed reply
	x.audit(record)
	return resp, err
}

func (x *exchange) end() {
	if x.cancel != nil {
		x.untrack(x.flow)
		x.cancel(nil)
		x.requests.release()
	}
}

func (x *exchange) act(ctx context.Context, s *state, v verdict, record *Record) (resp *http.Response, err error) {
	switch {
	case v.Action == ActionRespond:
		return v.rule.response.reply(), nil
	case !v.Allowed():
		return nil, &refusal{verdict: v}
	case !x.requests.take():
		return nil, &refusal{verdict: denied(ReasonLimit, "")}
	}
	ctx, x.cancel = context.WithCancelCause(ctx)
	if err := x.watch(s, v); err != nil {
		return nil, err
	}
	if v.Ask {
		if err := x.ask(ctx, v); err != nil {
			return nil, err
		}
		// The headers are those of the policy in force now.
		was := v
		s = x.state.Load()
		if v = x.decide(s, x.to); !v.continues(was) {
			return nil, errPolicyChanged
		}
		record.Reason = ReasonApproved
	}
	x.masker = s.masker(x.to.Host)
	out, to, err := x.outgoing(ctx, s, v)
	if err == nil {
		resp, err = x.transports().send(out, to, x.in.ProtoMajor == 2 && v.Action != ActionForward)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if err := x.clean(resp); err != nil {
		x.cancel(err)
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// watch has the request cut if a new policy treats it otherwise.
func (x *exchange) watch(s *state, v verdict) error {
	x.flow = &flow{about: x.to, cut: x.cancel, holds: func(s *state) (verdict, bool) {
		now := x.decide(s, x.to)
		return now, now.continues(v)
	}}
	if x.from != nil {
		if x.in.ProtoMajor == 1 { // the request is all that the connection carries
			x.flow.cut = func(cause error) {
				x.cancel(cause)
				x.from.cut(cause)
			}
		}
		x.from.keepWhileAllowed(s, x.to)
	}
	return x.track(x.flow, s)
}

// continues reports whether a request that set out under was may go on under v. It
// may if a credential has changed its value, and not if it has been taken away.
func (v verdict) continues(was verdict) bool {
	if !v.Allowed() || v.Ask && !was.Ask || (v.Action == ActionForward) != (was.Action == ActionForward) {
		return false
	}
	if v.Action == ActionForward && v.rule.forward.String() != was.rule.forward.String() {
		return false
	}
	return !slices.ContainsFunc(was.Headers, func(name string) bool { return !slices.Contains(v.Headers, name) })
}

// outgoing returns the request for the upstream, and where that is.
func (x *exchange) outgoing(ctx context.Context, s *state, v verdict) (*http.Request, Request, error) {
	// A copy, because x.to.Header is judged again whenever the policy changes.
	h, to, host := maps.Clone(x.to.Header), x.to, x.in.Host
	if v.Action == ActionForward {
		to, _ = targetOf(v.rule.forward) // the parser has checked it
		to.Path, host = strings.TrimSuffix(pathOf(v.rule.forward), "/")+x.to.Path, v.rule.forward.Host
		if d := s.deniedDomain(to); d != nil {
			return nil, to, &refusal{verdict: denied(ReasonDomainDenied, d.place)}
		}
		x.describeForward(h)
	}
	if x.masker != nil {
		accept := mask.Accept(h["Accept-Encoding"])
		if h["Range"] != nil {
			accept = "identity" // part of a compressed body cannot be read
		}
		h.Set("Accept-Encoding", accept)
		h.Del("Sec-Websocket-Extensions")
	}
	for i, name := range v.Headers {
		if name == "Host" {
			host = s.values[v.rule][i]
		} else {
			replaceHeader(h, name, s.values[v.rule][i])
		}
	}
	if h["User-Agent"] == nil {
		h["User-Agent"] = []string{""} // or net/http sends its own
	}
	out := &http.Request{
		Method: x.to.Method, Host: host, Header: h, Trailer: x.in.Trailer, Body: x.body, ContentLength: x.in.ContentLength,
		URL: &url.URL{
			Scheme: string(to.Protocol), Host: to.hostPort(), Path: reading.Unescape(to.Path), RawPath: to.Path,
			RawQuery: strings.ReplaceAll(x.to.Query, " ", "%20"), ForceQuery: x.in.URL.ForceQuery,
		},
	}
	// net/http writes to the process's log what follows a reply on a kept connection,
	// such as the body with which a careless server answers HEAD.
	out.Close = x.masker != nil && out.Method == http.MethodHead
	if x.from != nil && out.ContentLength == 0 {
		out.Body = nil // so that it can be sent again if a kept connection turns out closed
	}
	return out.WithContext(ctx), to, nil
}

// replaceHeader sets a header, and drops its spellings with "_", which some servers would merge with it.
func replaceHeader(h http.Header, name, value string) {
	maps.DeleteFunc(h, func(other string, _ []string) bool { return strings.EqualFold(dashed(other), dashed(name)) })
	h[name] = []string{value}
}

// describeForward adds the headers that a proxy written for Vercel reads, and the sandbox's identity.
func (x *exchange) describeForward(h http.Header) {
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		name = strings.ToLower(dashed(name))
		return strings.HasPrefix(name, "vercel-forwarded-") || strings.HasPrefix(name, "vercel-sandbox-") || strings.HasPrefix(name, "paddock-sandbox-")
	})
	for name, value := range map[string]string{
		"Vercel-Forwarded-Host":   x.to.Host,
		"Vercel-Forwarded-Scheme": string(x.to.Protocol),
		"Vercel-Forwarded-Port":   strconv.Itoa(int(x.to.Port)),
		"Vercel-Forwarded-Path":   x.to.target(),
		"Paddock-Sandbox-Id":      url.PathEscape(x.config.SandboxID),
		"Paddock-Sandbox-Name":    url.PathEscape(x.config.SandboxName),
	} {
		if value != "" {
			h.Set(name, value)
		}
	}
}

func (r Request) target() string {
	if r.Query == "" {
		return r.Path
	}
	return r.Path + "?" + r.Query
}
