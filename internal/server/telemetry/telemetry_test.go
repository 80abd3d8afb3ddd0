package telemetry_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/telemetry"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

const (
	traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	// private is in all that a client sends and that must not be kept.
	private = "private"
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type anyOperator struct{ route.Gate }

func (anyOperator) Admit(ctx context.Context, _ string) (context.Context, route.Caller, func(), error) {
	return ctx, route.Caller{Key: api.Key{ID: "k1", Tenant: "acme", Role: api.Operator}}, func() {}, nil
}

// lines is a log's destination.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

type site struct {
	*telemetry.Telemetry
	*httptest.Server
	log lines
}

func start(t *testing.T, level slog.Level) site {
	s := site{log: make(lines, 1000)}
	s.Telemetry = must(telemetry.New(t.Context(), slog.New(slog.NewJSONHandler(s.log, &slog.HandlerOptions{Level: level}))))
	mux := http.NewServeMux()
	a := route.New(mux, anyOperator{})
	s.Routes(a)
	route.Handle(a, route.Op{ID: "do", Pattern: "GET /v1/{what}/{id}", Need: route.Work, Query: []route.Param{{Name: "path", Type: "string"}}},
		func(r *route.Request, _ *route.None) (*route.None, error) {
			switch r.PathValue("what") {
			case "fail":
				return nil, fmt.Errorf("disk broke: %s?%s %s %s %s e2b_%040x", r.Host, r.URL.RawQuery, r.Param("path"), r.Header.Get("Authorization"), r.Header.Get("X-Access-Token"), 7)
			case "refuse":
				return nil, api.NotFound.Errorf("no such thing")
			case "panic":
				panic("broken invariant")
			case "late-panic":
				_, _ = io.WriteString(r.W, "a part")
				panic("broken invariant")
			case "abort":
				panic(http.ErrAbortHandler)
			case "status":
				r.W.WriteHeader(must(strconv.Atoi(r.PathValue("id"))))
			}
			return nil, nil
		})
	mux.HandleFunc("/tree/{id}/", func(http.ResponseWriter, *http.Request) {})
	s.Server = httptest.NewUnstartedServer(s.Around(mux))
	s.Config.SetKeepAlivesEnabled(false) // or a client repeats an aborted request
	s.Start()
	s.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	t.Cleanup(s.stop)
	return s
}

// stop waits for the requests, and sends the traces.
func (s site) stop() {
	s.Server.Close()
	_ = s.Telemetry.Close()
}

// do returns status 0 for a broken connection.
func (s site) do(method, path string, header ...string) (int, string) {
	req := must(http.NewRequest(method, s.URL+path, nil))
	req.Host = "8080-" + private + ".localhost"
	for pair := range slices.Chunk(append(header, "Authorization", "Bearer "+private+"-key", "X-Access-Token", private+"-token"), 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := s.Client().Do(req)
	if err != nil {
		return 0, ""
	}
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

func TestEachRequestIsOneLine(t *testing.T) {
	s := start(t, slog.LevelDebug)
	for _, c := range []struct {
		what           string
		answer, logged int
		level, error   string
	}{
		{"ok", 204, 204, "DEBUG", ""}, {"refuse", 404, 404, "INFO", "no such thing"}, {"fail", 500, 500, "ERROR", "disk broke"},
		{"panic", 500, 500, "ERROR", "broken invariant"}, {"late-panic", 0, 200, "ERROR", "broken invariant"}, {"abort", 0, 500, "INFO", "abort"},
	} {
		status, body := s.do("GET", "/v1/"+c.what+"/"+private+"?path=%2F"+private, "Traceparent", "00-"+traceID+"-"+parentID+"-01")
		if status != c.answer || status == 500 && (!strings.HasPrefix(body, `{"code":"internal"`) || strings.Contains(body, "broke")) {
			t.Errorf("%s: answered %d %s", c.what, status, body)
		}
		var line struct {
			Level, Route, Tenant, KeyID, TraceID, Error, Stack string
			Status                                             int
			Duration                                           *int64
		}
		testkit.Eventually(t, "a line is logged", func() bool { return len(s.log) > 0 })
		text := <-s.log
		if err := json.Unmarshal([]byte(text), &line); err != nil || strings.Contains(text, private) || strings.Contains(text, "e2b_") ||
			line.Level != c.level || line.Route != "GET /v1/{what}/{id}" || line.Status != c.logged || line.Duration == nil ||
			line.Tenant != "acme" || line.KeyID != "k1" || line.TraceID != traceID || !strings.Contains(line.Error, c.error) ||
			strings.Contains(line.Stack, "telemetry_test.go") != strings.HasSuffix(c.what, "panic") {
			t.Errorf("%s: logged %s", c.what, text)
		}
	}
	quiet := start(t, slog.LevelInfo)
	quiet.do("GET", "/v1/ok/1")
	s.stop()
	if quiet.stop(); len(s.log)+len(quiet.log) > 0 {
		t.Errorf("%d lines too many, and %d for a success by default", len(s.log), len(quiet.log))
	}
}

func TestMetricsHaveBoundedLabels(t *testing.T) {
	s := start(t, slog.LevelError)
	s.Gauge("things", "Things.", func() float64 { return 7 })
	for i := range 3 {
		id := private + strconv.Itoa(i)
		s.do("GET", "/v1/ok/"+id)
		s.do(id, "/"+id)
		s.do("CONNECT", "/tree/"+id)
		s.do("GET", "/v1/status/70"+strconv.Itoa(i))
	}
	s.do("GET", "/v1/panic/1")
	var text string
	testkit.Eventually(t, "only this request is in flight", func() bool {
		_, text = s.do("GET", "/metrics")
		return strings.Contains(text, "\npaddock_http_requests_in_flight 1\n")
	})
	for _, want := range []string{
		`paddock_http_requests_total{code="204",route="GET /v1/{what}/{id}"} 3`, `paddock_http_requests_total{code="other",route="GET /v1/{what}/{id}"} 3`,
		`paddock_http_requests_total{code="404",route="other"} 3`, `paddock_http_requests_total{code="307",route="other"} 3`,
		`paddock_http_request_duration_seconds_count{route="GET /v1/{what}/{id}"} 7`, "paddock_http_panics_total 1", "paddock_things 7", "go_goroutines ",
	} {
		if !strings.Contains(text, "\n"+want) {
			t.Errorf("no %s", want)
		}
	}
	if strings.Contains(text, private) || strings.Contains(text, "acme") || t.Failed() {
		t.Errorf("the metrics:\n%s", text)
	}
}

func TestTraces(t *testing.T) {
	var mu sync.Mutex
	var spans []*tracepb.Span
	sink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, export := must(io.ReadAll(r.Body)), new(collector.ExportTraceServiceRequest)
		if r.URL.Path != "/v1/traces" {
			w.WriteHeader(http.StatusNotFound)
			return
		} else if err := proto.Unmarshal(body, export); err != nil || r.Header.Get("X-Team") != "blue" || bytes.Contains(body, []byte(private)) {
			t.Errorf("exported %q with %v: %v", body, r.Header, err)
		}
		for _, of := range export.GetResourceSpans() {
			if spans = append(spans, of.GetScopeSpans()[0].GetSpans()...); !strings.Contains(of.GetResource().String(), `"paddock"`) {
				t.Errorf("the resource: %v", of.GetResource())
			}
		}
	}))
	defer sink.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Team=blue")
	run := func() (map[string]*tracepb.Span, lines) {
		s := start(t, slog.LevelWarn)
		s.do("GET", "/v1/ok/"+private, "Traceparent", "00-"+traceID+"-"+parentID+"-01")
		s.do("GET", "/v1/ok/unsampled", "Traceparent", "00-"+traceID+"-"+parentID+"-00")
		s.do("GET", "/v1/fail/1?path=/"+private, "Traceparent", "malformed")
		s.stop()
		mu.Lock()
		defer mu.Unlock()
		byParent := map[string]*tracepb.Span{}
		for _, span := range spans {
			byParent[hex.EncodeToString(span.GetParentSpanId())] = span
		}
		if len(byParent) != len(spans) {
			t.Errorf("too many spans: %v", spans)
		}
		spans = nil
		return byParent, s.log
	}
	if _, log := run(); len(log) != 1 || strings.Contains(<-log, "traceId") {
		t.Error("there are traces without a collector")
	}

	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.URL)
	got, log := run()
	ok, failed := got[parentID], got[""]
	if len(got) != 2 || ok.GetName() != "GET /v1/{what}/{id}" || hex.EncodeToString(ok.GetTraceId()) != traceID || ok.GetKind() != tracepb.Span_SPAN_KIND_SERVER ||
		!strings.Contains(ok.String(), `"acme"`) || !strings.Contains(ok.String(), "int_value:204") || ok.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_UNSET ||
		failed.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR || !strings.Contains(<-log, hex.EncodeToString(failed.GetTraceId())) {
		t.Errorf("spans: %v", got)
	}

	t.Setenv("OTEL_SDK_DISABLED", "true")
	if got, _ := run(); len(got) > 0 {
		t.Errorf("while disabled: %v", got)
	}
	t.Setenv("OTEL_SDK_DISABLED", "")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", sink.URL+"/wrong")
	if _, log := run(); len(log) != 2 || !strings.Contains(<-log+<-log, "traces could not be sent") {
		t.Error("a collector's refusal is not in the log")
	}

	for _, bad := range [][2]string{{"PROTOCOL", "grpc"}, {"ENDPOINT", "collector:4318"}} {
		t.Setenv("OTEL_EXPORTER_OTLP_TRACES_"+bad[0], bad[1])
		if _, err := telemetry.New(t.Context(), slog.Default()); !strings.Contains(fmt.Sprint(err), bad[0]) {
			t.Errorf("%v: %v", bad, err)
		}
	}
}
