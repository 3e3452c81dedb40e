package e2b

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/sandbox"
)

// lastSecond is that of the year 9999, in Unix time.
const lastSecond = 253402300799

// spans are those of the meter, from the finest steps to the longest reach.
var spans = []string{"15m", "1h", "7d"}

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	// MemCache is 0: the figures are the host's, which cannot tell a guest's cache apart.
	MemCache  int64 `json:"memCache"`
	DiskUsed  int64 `json:"diskUsed"`
	DiskTotal int64 `json:"diskTotal"`
}

// toMetric keeps within the sandbox's size, which the host's figures pass by what the
// runtime itself uses.
func toMetric(at time.Time, sample meter.Sample, stats machine.Stats) metric {
	m := stats.Machine
	return metric{
		Timestamp: at.UTC(), TimestampUnix: at.Unix(),
		CPUCount: m.CPUs, CPUUsedPct: math.Round(min(sample.CPUs/float64(m.CPUs), 1)*10000) / 100,
		MemUsed: min(sample.MemoryBytes, m.MemoryBytes), MemTotal: m.MemoryBytes,
		DiskUsed: min(cmp.Or(sample.StoredBytes, stats.DiskUsed), m.DiskBytes), DiskTotal: m.DiskBytes,
	}
}

// metricsIn returns the samples in which the sandbox ran that reach into a time and begin
// before its end. Each is dated where it, the sandbox or that time begins.
func metricsIn(stats machine.Stats, from, until time.Time) (metrics []metric) {
	for _, sample := range stats.Samples {
		at := slices.MaxFunc([]time.Time{sample.Start, stats.Machine.Created}, time.Time.Compare)
		if sample.Running == 0 || at.Add(sample.Length).Before(from) {
			continue
		}
		if at = slices.MaxFunc([]time.Time{at, from}, time.Time.Compare); at.Before(until) {
			metrics = append(metrics, toMetric(at, sample, stats))
		}
	}
	return metrics
}

// metricsOf goes back in ever longer steps, until it has covered the time.
func (a *api) metricsOf(ctx context.Context, s sandbox.Sandbox, from, until time.Time) ([]metric, error) {
	all := []metric{}
	for _, span := range spans {
		stats, err := a.Machines.Stats(ctx, s.Ref(), span)
		if err != nil {
			return nil, err
		}
		all = append(metricsIn(stats, from, until), all...)
		if len(stats.Samples) == 0 {
			continue
		}
		covered := stats.Samples[0].Start
		if !covered.After(from) || !covered.After(s.Created) {
			break
		}
		until = slices.MinFunc([]time.Time{until, covered}, time.Time.Compare)
	}
	return all, nil
}

func (a *api) getMetrics(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	start, end := p.Count("start", lastSecond), cmp.Or(p.Count("end", lastSecond), lastSecond)
	if start > end {
		p.Fail("start must not be after end; both are in seconds since 1970")
	}
	if p.Err != nil {
		return p.Err
	}
	metrics, err := a.metricsOf(r.Context(), r.sandbox, time.Unix(start, 0), time.Unix(end+1, 0))
	if err == nil {
		jsonapi.Write(w, http.StatusOK, metrics)
	}
	return err
}

// getLatestMetrics leaves out the sandboxes that are paused, gone, hidden or unreachable.
func (a *api) getLatestMetrics(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	ids := p.List("sandbox_ids")
	if len(ids) == 0 || len(ids) > pageSize {
		p.Fail("sandbox_ids must have 1 to %d ids, with commas between", pageSize)
	}
	if p.Err != nil {
		return p.Err
	}
	latest := map[string]metric{}
	for _, id := range ids {
		s, err := a.Sandboxes.Authorize(r.Context(), r.principal, auth.Read, id)
		if err != nil || s.Paused() {
			continue
		}
		var stats machine.Stats
		if a.Router.IsHere(s.Node) {
			stats, err = a.Machines.Stats(r.Context(), s.Ref(), spans[0])
		} else {
			stats, err = a.Router.Stats(r.Context(), s.Info, spans[0])
		}
		if err == nil {
			latest[id] = toMetric(time.Now(), stats.Now, stats)
		} else if kind := fault.KindOf(err); kind != fault.NotFound && kind != fault.Unavailable {
			return err
		}
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Sandboxes map[string]metric `json:"sandboxes"`
	}{latest})
	return nil
}
