package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// ReportOptions chooses a [UsageReport]. The zero value gives this month's, with a
// line for each machine, volume and image.
type ReportOptions struct {
	// Since and Until are widened to whole hours, or to whole days for older usage.
	Since, Until time.Time
	// Every is "hour", "day" or "month", to divide the period by the calendar in UTC.
	Every string
	// ByOrg gives one line for each organization.
	ByOrg bool
	// Machine keeps only the machines that have or had this name.
	Machine string
	// AllOrgs takes in every organization. Only the server's operator may.
	AllOrgs bool
	// Prices replace the server's, as in "cpu-hour=0.07,currency=USD".
	Prices string
}

// UsageReport is what was used in a period.
type UsageReport struct {
	Since time.Time `json:"since"`
	// Until is the first instant after the period.
	Until    time.Time `json:"until"`
	Currency string    `json:"currency,omitempty"`
	// Prices are decimal numbers, by unit.
	Prices map[string]string `json:"prices,omitempty"`
	Lines  []UsageLine       `json:"lines"`
	Total  UsageAmounts      `json:"total"`
}

// UsageLine is the usage of one thing, or with only Organization that of all its things.
type UsageLine struct {
	// Start is that of the hour, day or month, in a report that is divided.
	Start        time.Time `json:"start,omitzero"`
	Organization string    `json:"organization"`
	// Kind is "machine", "volume", "image" or "builds".
	Kind string `json:"kind,omitempty"`
	// ID keeps a machine apart from a later one of the same name.
	ID        string    `json:"id,omitempty"`
	Name      string    `json:"name,omitempty"`
	Labels    []string  `json:"labels,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	DeletedAt time.Time `json:"deleted_at,omitzero"`
	UsageAmounts
}

// UsageAmounts are quantities of usage. The first three grow only while a machine runs.
type UsageAmounts struct {
	RunningSeconds   float64 `json:"running_seconds"`
	CPUSeconds       float64 `json:"cpu_seconds"`
	MemoryMiBSeconds int64   `json:"memory_mib_seconds"`
	StoredMiBSeconds int64   `json:"stored_mib_seconds"`
	// StoredBytes is what is stored now. It is zero in the lines of a divided report.
	StoredBytes  int64 `json:"stored_bytes"`
	WrittenBytes int64 `json:"written_bytes"`
	// EgressBytes were sent on outbound connections, and ReceivedBytes came back.
	EgressBytes   int64 `json:"egress_bytes"`
	ReceivedBytes int64 `json:"received_bytes"`
	// Cost is a decimal number, or empty if there are no prices.
	Cost string `json:"cost,omitempty"`
}

// UsageReport says what has been used. It wakes no machine. For where the disk
// space is, see [Client.Usage].
func (c *Client) UsageReport(ctx context.Context, o ReportOptions) (UsageReport, error) {
	query := url.Values{}
	set := func(name, value string, given bool) {
		if given {
			query.Set(name, value)
		}
	}
	set("since", o.Since.UTC().Format(time.RFC3339), !o.Since.IsZero())
	set("until", o.Until.UTC().Format(time.RFC3339), !o.Until.IsZero())
	set("every", o.Every, o.Every != "")
	set("by", "org", o.ByOrg)
	set("machine", o.Machine, o.Machine != "")
	set("all_orgs", "true", o.AllOrgs)
	set("prices", o.Prices, o.Prices != "")
	return fetch[UsageReport](ctx, c, request{method: http.MethodGet, path: "/v1/usage/report", query: query})
}
