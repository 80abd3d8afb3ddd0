package telemetry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const (
	maxError = 2 << 10
	// minHidden is the length from which a text of the request could be a credential.
	minHidden = 8
)

func (t *Telemetry) log(r *http.Request, o outcome) {
	level := o.level(r)
	if !t.logger.Enabled(r.Context(), level) {
		return
	}
	attrs := []slog.Attr{slog.String("method", methodOf(r)), slog.String("route", o.route), slog.Int("status", o.status), slog.Duration("duration", o.took)}
	if o.Key.ID != "" {
		attrs = append(attrs, slog.String("tenant", o.Key.Tenant), slog.String("keyId", o.Key.ID))
	}
	span := trace.SpanContextFromContext(r.Context())
	if !span.IsValid() {
		span = trace.SpanContextFromContext(withParent(r))
	}
	if span.IsValid() {
		attrs = append(attrs, slog.String("traceId", span.TraceID().String()))
	}
	if o.Err != nil {
		attrs = append(attrs, slog.String("error", scrub(o.Err.Error(), r)))
	}
	if o.stack != nil {
		attrs = append(attrs, slog.String("stack", string(o.stack)))
	}
	t.logger.LogAttrs(r.Context(), level, "request", attrs...)
}

// level is Error for the server's failures, Info for others', and otherwise Debug.
func (o outcome) level(r *http.Request) slog.Level {
	switch {
	case o.Err == nil && o.status < http.StatusBadRequest:
		return slog.LevelDebug
	case o.stack != nil:
		return slog.LevelError
	case o.Err == nil || errors.Is(o.Err, http.ErrAbortHandler): // such as what a sandbox's port answered
		return slog.LevelInfo
	case o.status >= http.StatusInternalServerError:
		return slog.LevelError
	case o.status >= http.StatusBadRequest:
		return slog.LevelInfo
	case errors.Is(context.Cause(r.Context()), context.Canceled): // the client has left a stream
		return slog.LevelDebug
	case route.Classify(o.Err).Status == http.StatusInternalServerError:
		return slog.LevelError
	}
	return slog.LevelInfo
}

var anyKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`e2b_[0-9a-f]{8,}`) })

// scrub takes from an error what it may quote of the request's credentials, query and
// host. A port's host is as good as a key.
func scrub(text string, r *http.Request) string {
	hidden := []string{route.KeyOf(r), r.URL.RawQuery}
	for name, values := range r.Header {
		if strings.HasSuffix(name, "-Token") || name == "X-Api-Key" {
			hidden = append(hidden, values...)
		}
	}
	for _, values := range r.URL.Query() {
		hidden = append(hidden, values...)
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err != nil && strings.Contains(host, ".") {
		label, _, _ := strings.Cut(host, ".")
		hidden = append(hidden, label, strings.ToLower(label))
	}
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, h := range hidden {
		if len(h) >= minHidden {
			pairs = append(pairs, h, "<hidden>")
		}
	}
	text = anyKey().ReplaceAllString(strings.NewReplacer(pairs...).Replace(text), "<hidden>")
	if len(text) > maxError {
		return strings.ToValidUTF8(text[:maxError], "") + "…"
	}
	return text
}
