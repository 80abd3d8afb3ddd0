package telemetry

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const prefix = "paddock_"

// metrics have no label whose values a client or a tenant can add to.
type metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	open      prometheus.Gauge
	panics    prometheus.Counter
}

func newMetrics() *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "http_requests_total", Help: "Requests that have ended.",
		}, []string{"route", "code"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "http_request_duration_seconds", Help: "The time until a request's answer has ended.",
			Buckets: []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60},
		}, []string{"route"}),
		open:   prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "http_requests_in_flight", Help: "Requests in progress, streams included."}),
		panics: prometheus.NewCounter(prometheus.CounterOpts{Name: prefix + "http_panics_total", Help: "Requests whose handler panicked."}),
	}
	m.registry.MustRegister(m.requests, m.durations, m.open, m.panics,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) count(o outcome) {
	code := strconv.Itoa(o.status)
	if o.Err == nil && http.StatusText(o.status) == "" { // a sandbox's port may answer anything
		code = "other"
	}
	m.requests.WithLabelValues(o.route, code).Inc()
	m.durations.WithLabelValues(o.route).Observe(o.took.Seconds())
	if o.stack != nil {
		m.panics.Inc()
	}
}

// Gauge adds a metric that is read when it is asked for. Its name gets the prefix
// paddock_ if it lacks that, and must be new.
func (t *Telemetry) Gauge(name, help string, read func() float64) {
	t.metrics.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + strings.TrimPrefix(name, prefix), Help: help}, read))
}

// Routes adds the route of the metrics.
func (t *Telemetry) Routes(a *route.API) {
	handler := promhttp.HandlerFor(t.metrics.registry, promhttp.HandlerOpts{})
	route.Handle(a, route.Op{
		ID: "getMetrics", Pattern: "GET /metrics", Need: route.Operate, Tag: "server",
		Summary: "Read the metrics, for Prometheus", Produces: "text/plain",
	}, func(r *route.Request, _ *route.None) (*route.None, error) {
		handler.ServeHTTP(r.W, r.Request)
		return nil, nil
	})
}
