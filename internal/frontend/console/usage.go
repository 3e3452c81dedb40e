package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/frontend/console/plot"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

const usagePageSize = 25

func (c *console) usageRoutes() []route {
	return []route{{"GET /usage", showUsage}, {"GET " + one + "/charts", part(machineCharts)}}
}

// usageFigure is a chart of the page, and a column of its table.
type usageFigure struct {
	key, title, caption string
	of                  func(client.UsageAmounts) float64
	round               func(float64) float64
	write               func(float64) string
}

// usageFigures ends with the cost if there are prices.
func usageFigures(report client.UsageReport) []usageFigure {
	type amounts = client.UsageAmounts
	const mibHour = 3600.0 / (1 << 20) // a byte-hour, in MiB-seconds
	byteHours := func(v float64) string { return writeBytes(v) + "·h" }
	last := usageFigure{"written", "Written", "To disks and volumes", func(a amounts) float64 { return float64(a.WrittenBytes) }, plot.Binary, writeBytes}
	if len(report.Prices) > 0 {
		last = usageFigure{"cost", "Cost", "At the server's present prices", costOf, plot.Decimal, func(v float64) string {
			return strings.TrimSpace(writeCost(v) + " " + report.Currency)
		}}
	}
	return []usageFigure{
		{"running", "Running time", "Of all machines together", func(a amounts) float64 { return a.RunningSeconds }, plot.Clock, writeSeconds},
		{"cpu", "CPU time", "On the host's processors", func(a amounts) float64 { return a.CPUSeconds }, plot.Clock, writeSeconds},
		{"memory", "Memory", "In use while running, times hours", func(a amounts) float64 { return float64(a.MemoryMiBSeconds) / mibHour }, plot.Binary, byteHours},
		{"storage", "Storage", "Space held, times hours", func(a amounts) float64 { return float64(a.StoredMiBSeconds) / mibHour }, plot.Binary, byteHours},
		{"egress", "Egress", "Sent on outbound connections", func(a amounts) float64 { return float64(a.EgressBytes) }, plot.Binary, writeBytes},
		last,
	}
}

func costOf(a client.UsageAmounts) float64 {
	cost, _ := strconv.ParseFloat(a.Cost, 64) // the server writes a decimal number
	return cost
}

// writeCost has cents, and more places for less than one.
func writeCost(v float64) string {
	if v > 0 && v < 0.01 {
		return writeNumber(v)
	}
	whole, cents, _ := strings.Cut(strconv.FormatFloat(v, 'f', 2, 64), ".")
	units, _ := strconv.ParseInt(whole, 10, 64) // it has just been written
	return ui.Count(units) + "." + cents
}

// usageView is the page. Without a period, problem says what is wrong with the dates.
type usageView struct {
	period   usagePeriod
	problem  *problem
	standing *client.Standing
	figures  []usageFigure
	board    chartBoard
	// lines are one page of all, in the order of the figure sort.
	lines []client.UsageLine
	sort  string
	paging
}

// path leads to the same period. It is "" for a page that there is not.
func (v usageView) path(r request, sort string, page int) string {
	if v.matching == 0 || !v.has(page) {
		return ""
	}
	return withQuery(r.path("usage"), append(v.period.query(), "sort", sort, "page", strconv.Itoa(page))...)
}

func showUsage(w http.ResponseWriter, r request) error {
	f, now := r.form(), time.Now()
	period, err := parseUsagePeriod(f.text("period"), f.text("since"), f.text("until"), now)
	v := usageView{period: period}
	if err != nil {
		v.problem = new(r.explain(err))
		return showAs(w, r, v.problem.status, usagePage(r, v))
	}
	whole, err := r.api.UsageReport(r.Context(), client.ReportOptions{Since: period.since, Until: period.until})
	if err != nil {
		return err
	}
	divided, err := r.api.UsageReport(r.Context(), client.ReportOptions{Since: period.since, Until: period.until, Every: period.every, ByOrg: true})
	if err != nil {
		return err
	}
	if r.may(auth.Read) {
		standing, err := r.api.Limits(r.Context())
		if err != nil {
			return err
		}
		v.standing = &standing
	}
	v.figures = usageFigures(whole)
	v.board = usageBoard(period, v.figures, whole.Total, divided.Lines, now)
	v.list(whole.Lines, f.text("sort"), f.count("page", "The page"))
	return show(w, r, usagePage(r, v))
}

// list puts the largest first: by the figure that was asked for, or the cost, or the running time.
func (v *usageView) list(lines []client.UsageLine, sort string, page int) {
	by := v.figures[max(slices.IndexFunc(v.figures, func(f usageFigure) bool { return f.key == cmp.Or(sort, "cost") }), 0)]
	slices.SortStableFunc(lines, func(a, b client.UsageLine) int { return cmp.Compare(by.of(b.UsageAmounts), by.of(a.UsageAmounts)) })
	v.sort = by.key
	v.paging, v.lines = pageOf(lines, usagePageSize, page)
}

func usageBoard(p usagePeriod, figures []usageFigure, total client.UsageAmounts, lines []client.UsageLine, now time.Time) chartBoard {
	b := chartBoard{id: "usage", bars: true, inDays: p.every != "hour", inMonths: p.every == "month"}
	used := map[int64]client.UsageAmounts{}
	for _, line := range lines {
		used[line.Start.Unix()] = line.UsageAmounts
	}
	for _, start := range p.starts() {
		b.steps = append(b.steps, chartStep{start: start, listed: !start.After(now)})
	}
	for _, f := range figures {
		c := chart{title: f.title, value: f.write(f.of(total)), caption: f.caption, round: f.round, write: f.write}
		if f.key == "storage" {
			c.note = ui.Size(total.StoredBytes) + " now"
		}
		for _, s := range b.steps {
			c.values = append(c.values, f.of(used[s.start.Unix()]))
		}
		b.charts = append(b.charts, c)
	}
	return b
}

// usageLimit is one of the organization's limits.
type usageLimit struct {
	title string
	// used is nil for a token that may not know, and limit where there is none.
	used, limit *int64
	write       func(float64) string
}

func usageLimits(s client.Standing) []usageLimit {
	used := cmp.Or(s.Used, &client.LimitsUsed{})
	limits := []usageLimit{
		{"Running now", &used.Running, s.Limits.Running, writeNumber},
		{"Paused now", &used.Warm, s.Limits.Warm, writeNumber},
		{"Stored", &used.DiskBytes, s.Limits.DiskBytes, writeBytes},
		{"Running time this month", &used.RuntimeSeconds, s.Limits.RuntimeSeconds, writeSeconds},
		{"Created in the last " + writeSeconds(float64(s.Limits.CreationWindowSeconds)), &used.Creations, s.Limits.Creations, writeNumber},
	}
	for i := range limits {
		if s.Used == nil {
			limits[i].used = nil
		}
	}
	return limits
}
