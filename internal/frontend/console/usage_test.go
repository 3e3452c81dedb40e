package console

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

func TestUsagePeriods(t *testing.T) {
	now := time.Date(2026, 3, 31, 21, 30, 0, 0, time.FixedZone("west", -5*3600)) // in April already, in UTC
	for _, c := range []struct{ name, first, last, want string }{
		{"", "", "", "2026-04-01 2026-04-30: 30 by day from 04-01 00"},
		{"last-month", "", "", "2026-03-01 2026-03-31: 31 by day from 03-01 00"},
		{"24h", "", "", "2026-03-31 2026-04-01: 24 by hour from 03-31 03"},
		{"7d", "", "", "2026-03-26 2026-04-01: 7 by day from 03-26 00"},
		{"30d", "2026-03-30", "", "2026-03-30 2026-04-01: 3 by day from 03-30 00"},
		{"", "2026-02-03", "2026-02-03", "2026-02-03 2026-02-03: 1 by day from 02-03 00"},
		{"", "2025-10-31", "2026-03-02", "2025-10-31 2026-03-02: 6 by month from 10-01 00"},
		{"", "2026-02-04", "2026-02-03", "swap them"},
		{"", "", "2026-02-03", "give the first"},
		{"", "0001-01-01", "0001-01-02", "give the first"},
		{"", "2000-01-01", "9999-12-31", "at most three years"},
	} {
		p, err := parseUsagePeriod(c.name, c.first, c.last, now)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s: %d by %s from %s", p.first, p.last, len(p.starts()), p.every, p.starts()[0].Format("01-02 15"))
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestFiguresAreWrittenShort(t *testing.T) {
	for want, got := range map[string]string{
		"0 s": writeSeconds(0), "2.35 s": writeSeconds(2.3456), "1.5 min": writeSeconds(90), "27,778 h": writeSeconds(1e8),
		"0.00": writeCost(0), "0.000012": writeCost(0.000012), "1,000.00": writeCost(999.996),
		"2 GiB·h": usageFigures(client.UsageReport{})[2].write(usageFigures(client.UsageReport{})[2].of(client.UsageAmounts{MemoryMiBSeconds: 1024 * 7200})),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestChartsTellSleepFromAGapAndFromNotYet(t *testing.T) {
	since := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	at := func(step int) time.Time { return since.Add(time.Duration(step) * time.Hour) }
	busy := client.Load{CPUs: 0.5, MemoryBytes: 1 << 20, StoredBytes: 2 << 20}
	b := statsBoard(client.Stats{Since: since, Until: at(6), StepSeconds: 3600, Samples: []client.Sample{
		{Start: at(1), Seconds: 3600, RunningSeconds: 3600, Load: busy},
		{Start: at(3), Seconds: 3600, Load: client.Load{StoredBytes: 2 << 20}},
		{Start: at(4), Seconds: 3600, RunningSeconds: 90, Load: busy},
	}}, at(1))
	for i, want := range []string{"||||", "||0.50|1 MiB|2 MiB", "gap||||", "asleep|Asleep|||2 MiB", "dozing|Ran for 1.5 min|0.50|1 MiB|2 MiB", "||||"} {
		if got := strings.Join([]string{b.steps[i].shade, b.steps[i].remark, b.charts[0].cell(i), b.charts[1].cell(i), b.charts[2].cell(i)}, "|"); got != want {
			t.Errorf("step %d is %s, want %s", i, got, want)
		}
	}
}
