package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

func TestUsagePeriods(t *testing.T) {
	now := time.Date(2026, 3, 31, 23, 30, 0, 0, time.FixedZone("", -3600)) // April, in UTC
	const unset = "0001-01-01 00:00"
	for period, want := range map[usagePeriod]string{
		{}:                 unset + " " + unset,
		{month: "last"}:    "2026-03-01 00:00 2026-04-01 00:00",
		{month: "2025-12"}: "2025-12-01 00:00 2026-01-01 00:00",
		{since: "2026-02-01", until: "2026-02-28"}: "2026-02-01 00:00 2026-03-01 00:00",
		{since: "7d", until: "90m"}:                "2026-03-25 00:30 2026-03-31 23:00",
		{since: "2026-03-01T09:00:00+02:00"}:       "2026-03-01 07:00 " + unset,
		{month: "March"}:                           "",
		{since: "01/02/2026"}:                      "",
		{since: "-1h"}:                             "",
		{month: "last", until: "2026-03-05"}:       "",
	} {
		got := ""
		if since, until, err := period.bounds(now); err == nil {
			got = since.UTC().Format(minuteLayout) + " " + until.UTC().Format(minuteLayout)
		}
		if got != want {
			t.Errorf("%+v: got %q, want %q", period, got, want)
		}
	}
}

func TestLabelsStayTextInAUsageExport(t *testing.T) {
	day := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	report := client.UsageReport{Since: day.Add(5 * time.Hour), Until: day.AddDate(0, 1, 0), Currency: "USD", Lines: []client.UsageLine{{
		Start: day, Organization: "acme", Kind: "machine", Name: "web", ID: "1", Labels: []string{`=cmd|"x",y`, "b"},
		UsageAmounts: client.UsageAmounts{RunningSeconds: 1e9, CPUSeconds: 0.000001, EgressBytes: 5, Cost: "0.100000"},
	}}}
	var out strings.Builder
	if err := writeCSV(&out, usageRecords(report, "day")[1:]); err != nil {
		t.Fatal(err)
	}
	const want = `2026-03-01T05:00:00Z,2026-03-02T00:00:00Z,acme,machine,web,1,"'=cmd|""x"",y b",,1000000000,0.000001,0,0,0,0,5,0,0.100000,USD` + "\n"
	if out.String() != want {
		t.Errorf("got  %swant %s", &out, want)
	}
}
