// Package metrics gives Prometheus the figures of a server.
//
// A label's values are the organizations or come from the source code, so no
// request and no guest can add a series.
package metrics

import (
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics counts what it is told, and answers scrapes.
type Metrics struct {
	http.Handler
	requests, wakes, webhooks *prometheus.CounterVec
	latency                   *prometheus.HistogramVec
}

// New returns metrics that begin at zero.
func New(version string, sources Sources, log *slog.Logger) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), sources)
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "roost_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	return &Metrics{
		// A source that fails takes no other with it.
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{
			ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), Registry: registry,
		}),
		requests: counter("roost_api_requests_total", "API requests whose answer has begun.", "method", "route", "code"),
		wakes:    counter("roost_wakes_total", "Times that a machine began to run, by the state that it was in.", "org", "from"),
		webhooks: counter("roost_webhook_deliveries_total", "Events delivered, attempts failed, and events abandoned.", "org", "result"),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "roost_api_request_duration_seconds", Help: "Time until the answer to an API request begins.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 10, 60},
		}, []string{"method", "route"}),
	}
}

// Request counts a request. route is its pattern, and never its path.
func (m *Metrics) Request(method, route string, status int, took time.Duration) {
	m.requests.WithLabelValues(method, route, strconv.Itoa(status)).Inc()
	m.latency.WithLabelValues(method, route).Observe(took.Seconds())
}

// Wake counts a machine that began to run.
func (m *Metrics) Wake(org, from string) { m.wakes.WithLabelValues(org, from).Inc() }

// Webhook counts the result of a delivery.
func (m *Metrics) Webhook(org, result string) { m.webhooks.WithLabelValues(org, result).Inc() }
