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

	"github.com/paddock-sandbox/paddock/internal/egress/mask"
	"github.com/paddock-sandbox/paddock/internal/egress/reading"
)

// exchange is one request on its way through the gateway, from a sandbox or from RoundTrip.
type exchange struct {
	*Gateway
	to     Request
	in     *http.Request // its Header is ours to change
	from   *handler      // nil for RoundTrip
	upload *upload

	body       io.ReadCloser
	webSocket  bool
	asked      bool
	sent       bool // the transport has the body
	masker     *mask.Masker
	hidesProxy *mask.Masker // set if the request carries the proxy's credential
	flow       *flow
	cancel     context.CancelCauseFunc
}

// run decides, acts and writes the record. Call end when the reply has been read.
func (x *exchange) run(ctx context.Context) (*http.Response, error) {
	s, h := x.state.Load(), x.in.Header
	agrees := x.to.agrees(x.in.Host) && !slices.ContainsFunc(h["Host"], func(host string) bool { return !x.to.agrees(host) })
	x.webSocket = isWebSocket(h) && x.in.ProtoMajor == 1 && x.from != nil
	if x.settleHeader(); s.masker(verdict{}.answerer(x.to.Host)) != nil {
		keepReplyReadable(h)
	}
	if x.to.Header, x.body = h, x.in.Body; x.upload != nil {
		x.body = x.upload
	}
	v := x.decide(s, x.to)
	if !agrees && v.Action != ActionDeny {
		v = denied(ReasonHostMismatch, "")
	}
	record := recordOf(x.to, v)
	resp, err := x.act(ctx, s, v, &record)
	if record.note(err); err == nil {
		record.Status = resp.StatusCode
	}
	record.Error = x.hidesProxy.String(x.masker.String(record.Error)) // net/http quotes a malformed reply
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
		if v = x.decide(s, x.to); !v.continues(was) || s.gainsAskSecret(v, was) {
			return nil, errPolicyChanged
		}
		record.Reason, x.asked = ReasonApproved, true
	}
	x.masker = s.masker(v.answerer(x.to.Host))
	out, to := x.outgoing(ctx, s, v)
	http2 := x.in.ProtoMajor == 2 && v.Action != ActionForward
	if x.proxyReads(to, http2) {
		x.hidesProxy = x.proxyMasker
	}
	// net/http writes to the process's log what follows a reply on a kept connection,
	// such as the body with which a careless server answers HEAD.
	out.Close = (x.masker != nil || x.hidesProxy != nil) && out.Method == http.MethodHead
	x.sent = true
	resp, err = x.transports().send(out, to, http2)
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
	latest := v
	x.flow = &flow{about: x.to, cut: x.cancel, holds: func(s *state, b *budget) verdict {
		now := s.decide(x.to, x.config.Grants, b)
		if b.spent() && latest.domain != nil && now.domain != nil && now.domain.shape == latest.domain.shape {
			now = s.vetForward(latest) // the same rules would say the same
		} else if b.spent() && b.trial {
			return now.onlyIf(false)
		}
		if now.continues(v) {
			latest = now
		}
		return now.onlyIf(now.continues(v))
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
func (x *exchange) outgoing(ctx context.Context, s *state, v verdict) (*http.Request, Request) {
	h, to, host := x.to.Header, x.to, x.to.hostHeader(x.in.Host)
	if v.header != nil {
		h = v.header
	}
	h = maps.Clone(h) // because x.to.Header is judged again whenever the policy changes
	if v.Action == ActionForward {
		to, _ = targetOf(v.rule.forward) // the parser has checked it
		to.Path, host = strings.TrimSuffix(pathOf(v.rule.forward), "/")+x.to.Path, to.hostHeader(v.rule.forward.Host)
		x.describeForward(h)
	}
	if x.masker != nil { // perhaps only since the request was held
		keepReplyReadable(h)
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
		Method: x.to.Method, Host: host, Header: h, Body: x.body, ContentLength: x.in.ContentLength,
		URL: &url.URL{
			Scheme: string(to.Protocol), Host: to.hostPort(), Path: reading.Unescape(to.Path), RawPath: to.Path,
			RawQuery: strings.ReplaceAll(x.to.Query, " ", "%20"), ForceQuery: x.in.URL.ForceQuery,
		},
	}
	if x.from != nil && out.ContentLength == 0 {
		out.Body = nil // so that it can be sent again if a kept connection turns out closed
	} else if !x.asked && v.header == nil { // no approval shows trailers, and they could restore what was withheld
		x.passTrailers(out, v)
	}
	return out.WithContext(ctx), to
}

// describeForward adds the headers that a proxy written for Vercel reads, and the sandbox's identity.
func (x *exchange) describeForward(h http.Header) {
	maps.DeleteFunc(h, func(name string, _ []string) bool { return describesForward(name) })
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

func describesForward(name string) bool {
	name = foldName(name)
	return strings.HasPrefix(name, "vercel-forwarded-") || strings.HasPrefix(name, "vercel-sandbox-") || strings.HasPrefix(name, "paddock-sandbox-")
}

func (r Request) target() string {
	if r.Query == "" {
		return r.Path
	}
	return r.Path + "?" + r.Query
}
