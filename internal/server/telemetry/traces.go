package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const closeTimeout = 5 * time.Second

type traces struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	logger   *slog.Logger
}

func otlpSetting(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

// newTraces returns nil unless the environment names a collector. The SDK reads the other variables.
func newTraces(ctx context.Context, logger *slog.Logger) (*traces, error) {
	endpoint := otlpSetting("ENDPOINT")
	if endpoint == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	// The exporter would fall back on its defaults.
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT, or its TRACES form, must be a URL such as http://localhost:4318")
	} else if protocol := otlpSetting("PROTOCOL"); protocol != "" && protocol != "http/protobuf" && protocol != "http/json" {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL, or its TRACES form, must be http/protobuf or http/json, not %q", protocol)
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "paddock")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("the exporter of traces: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(service), sdk.WithBatcher(logged{exporter, logger}))
	return &traces{provider, provider.Tracer("github.com/paddock-sandbox/paddock"), logger}, nil
}

// logged puts failures in the server's log. The SDK would hand them to a global handler.
type logged struct {
	sdk.SpanExporter
	logger *slog.Logger
}

func (l logged) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := l.SpanExporter.ExportSpans(ctx, spans); err != nil {
		l.logger.Warn("traces could not be sent", "spans", len(spans), "error", err)
	}
	return nil
}

// withParent returns the request's context, with the span that its traceparent names.
func withParent(r *http.Request) context.Context {
	return propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
}

func (t *traces) begin(r *http.Request) *http.Request {
	ctx, _ := t.tracer.Start(withParent(r), "HTTP", trace.WithSpanKind(trace.SpanKindServer))
	return r.WithContext(ctx)
}

// end leaves out the URL and the error's text: the log has the cause, under the trace's id.
func (t *traces) end(r *http.Request, o outcome) {
	span := trace.SpanFromContext(r.Context())
	defer span.End()
	if !span.IsRecording() {
		return
	}
	method := methodOf(r)
	name := strings.Replace(method, "_OTHER", "HTTP", 1)
	attrs := []attribute.KeyValue{attribute.String("http.request.method", method), attribute.Int("http.response.status_code", o.status)}
	if i := strings.IndexByte(o.route, '/'); i >= 0 {
		name, attrs = name+" "+o.route[i:], append(attrs, attribute.String("http.route", o.route[i:]))
	}
	if o.Key.ID != "" {
		attrs = append(attrs, attribute.String("paddock.tenant", o.Key.Tenant), attribute.String("paddock.key.id", o.Key.ID))
	}
	if o.status >= http.StatusInternalServerError || o.level(r) == slog.LevelError {
		span.SetStatus(codes.Error, "")
		attrs = append(attrs, attribute.String("error.type", strconv.Itoa(max(o.status, http.StatusInternalServerError))))
	}
	span.SetName(name)
	span.SetAttributes(attrs...)
}

func (t *traces) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		t.logger.Warn("the last traces could not be sent", "error", err)
	}
}
