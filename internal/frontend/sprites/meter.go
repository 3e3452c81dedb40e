package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/price"
)

// MeterConfig is what the meter routes serve.
type MeterConfig struct {
	Meter *meter.Meter
	// Prices are for a report that brings none of its own.
	Prices price.List
}

func (a *api) meterRoutes() []route {
	return []route{
		{http.MethodGet, "/v1/limits", auth.Read, a.getLimits},
		{http.MethodPatch, "/v1/limits", auth.Operate, a.setLimits},
		{http.MethodGet, "/v1/usage/report", auth.Usage, a.getUsageReport},
	}
}

type usageReport struct {
	Since    time.Time         `json:"since"`
	Until    time.Time         `json:"until"`
	Currency string            `json:"currency,omitempty"`
	Prices   map[string]string `json:"prices,omitempty"`
	Lines    []usageLine       `json:"lines"`
	Total    usageAmounts      `json:"total"`
}

type usageLine struct {
	Start        time.Time  `json:"start,omitzero"`
	Organization string     `json:"organization"`
	Kind         meter.Kind `json:"kind,omitempty"`
	ID           string     `json:"id,omitempty"`
	Name         string     `json:"name,omitempty"`
	Labels       []string   `json:"labels,omitempty"`
	CreatedAt    time.Time  `json:"created_at,omitzero"`
	DeletedAt    time.Time  `json:"deleted_at,omitzero"`
	usageAmounts
}

type usageAmounts struct {
	RunningSeconds   float64 `json:"running_seconds"`
	CPUSeconds       float64 `json:"cpu_seconds"`
	MemoryMiBSeconds int64   `json:"memory_mib_seconds"`
	StoredMiBSeconds int64   `json:"stored_mib_seconds"`
	StoredBytes      int64   `json:"stored_bytes"`
	WrittenBytes     int64   `json:"written_bytes"`
	EgressBytes      int64   `json:"egress_bytes"`
	ReceivedBytes    int64   `json:"received_bytes"`
	Cost             string  `json:"cost,omitempty"`
}

func toUsageAmounts(a meter.Amounts, stored int64, prices price.List) usageAmounts {
	return usageAmounts{
		RunningSeconds: float64(a.RunningMillis) / 1e3, CPUSeconds: float64(a.CPUMicros) / 1e6,
		MemoryMiBSeconds: a.MemoryMiBSeconds, StoredMiBSeconds: a.StoredMiBSeconds, StoredBytes: stored,
		WrittenBytes: a.WrittenBytes, EgressBytes: a.SentBytes, ReceivedBytes: a.ReceivedBytes, Cost: a.Cost(prices),
	}
}

func (a *api) parseUsageQuery(r request) (q meter.Query, prices price.List, err error) {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	bound := func(name string) (t time.Time) {
		if text := p.Get(name); text != "" && t.UnmarshalText([]byte(text)) != nil {
			p.Fail("%s must be a time such as 2026-03-01T00:00:00Z, not %.50q", name, text)
		}
		return t
	}
	q = meter.Query{Orgs: []string{r.principal.Org}, Since: bound("since"), Until: bound("until"), Every: meter.Step(p.Get("every"))}
	switch by := p.Get("by"); by {
	case "org":
		q.ByOrg = true
	case "", "machine":
	default:
		p.Fail("usage can be grouped by machine or by org, not by %.50q", by)
	}
	name, all := p.Get("machine"), p.Flag("all_orgs", false)
	seesShared := r.principal.Authorize(auth.Usage, auth.Target{Kind: auth.OnShared}) == nil
	q.Includes = func(s meter.Subject) bool {
		if name != "" && (s.Kind != meter.Machine || s.Name != name) {
			return false
		}
		if s.Kind == meter.Image || s.Kind == meter.Builds {
			return seesShared
		}
		return r.principal.Sees(s.Name, s.Labels)
	}
	if p.Err != nil {
		return q, prices, p.Err
	}
	if all {
		if err := r.principal.Authorize(auth.Operate, auth.Target{}); err != nil {
			return q, prices, err
		}
		q.Orgs = a.Meter.Meter.Orgs()
	}
	if !p.Has("prices") {
		return q, a.Meter.Prices, nil
	}
	prices, err = price.Parse(p.Get("prices"))
	return q, prices, err
}

func (a *api) getUsageReport(w http.ResponseWriter, r request) error {
	q, prices, err := a.parseUsageQuery(r)
	if err != nil {
		return err
	}
	report, err := a.Machines.Report(r.Context(), q)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, usageReport{
		Since: report.Since, Until: report.Until, Currency: prices.Currency, Prices: prices.ByUnit,
		Total: toUsageAmounts(report.Total, report.StoredBytes, prices),
		Lines: jsonapi.Convert(report.Lines, func(l meter.Line) usageLine {
			return usageLine{l.Start, l.Org, l.Kind, l.ID, l.Name, l.Labels, l.Created, l.Deleted, toUsageAmounts(l.Amounts, l.StoredBytes, prices)}
		}),
	})
	return nil
}
