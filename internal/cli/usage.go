package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func usageCommand() *cobra.Command {
	var (
		o      client.ReportOptions
		period usagePeriod
		by     string
		asCSV  bool
	)
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show what machines have used, and what it costs",
		Long: `Show what machines have used, this month unless you say otherwise. It wakes none.

Running time, CPU and memory count only while a machine runs. Days and months are
those of UTC. For where the disk space is now, see roost df.`,
		Example: `  roost usage
  roost usage --machine web --since 7d --every day
  roost usage --all-orgs --by org --month last --csv > usage.csv
  roost usage --prices cpu-hour=0.07,memory-gib-hour=0.04,currency=USD`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if wantsJSON(cmd) && asCSV {
				return usagef("give --json or --csv, not both")
			}
			if o.ByOrg = by == "org"; !o.ByOrg && by != "machine" {
				return usagef("--by takes machine or org, not %q; to divide the period, use --every hour, day or month", by)
			}
			if o.Since, o.Until, err = period.bounds(time.Now()); err != nil {
				return err
			}
			c, err := connect(cmd)
			if err != nil {
				return err
			}
			r, err := working("Adding up", func() (client.UsageReport, error) { return c.UsageReport(cmd.Context(), o) })
			switch {
			case err != nil:
				return err
			case asCSV:
				return writeCSV(cmd.OutOrStdout(), usageRecords(r, o.Every))
			}
			return show(cmd, r, func(w io.Writer) error {
				span := fmt.Sprintf("from %s to %s (UTC)", r.Since.UTC().Format(minuteLayout), r.Until.UTC().Format(minuteLayout))
				if len(r.Lines) == 0 {
					notef(cmd, "Nothing was used %s.", span)
					return nil
				}
				notef(cmd, "Usage %s:", span)
				return writeTable(w, usageTable(r, o))
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&period.month, "month", "", "a calendar month, such as 2026-03, or last")
	flags.StringVar(&period.since, "since", "", "the first day, a time, or how long ago, such as 2026-03-01 or 7d")
	flags.StringVar(&period.until, "until", "", "the last day, a time, or how long ago")
	flags.StringVar(&o.Every, "every", "", "divide the period by hour, day or month")
	flags.StringVar(&by, "by", "machine", "a line for each machine, or for each org")
	flags.StringVar(&o.Machine, "machine", "", "only the machines that have or had this name")
	flags.BoolVar(&o.AllOrgs, "all-orgs", false, "every organization, for the server's operator")
	flags.StringVar(&o.Prices, "prices", "", "prices in place of the server's, such as cpu-hour=0.07,egress-gib=0.02")
	flags.BoolVar(&asCSV, "csv", false, "print the lines as CSV")
	return withJSON(cmd)
}

const (
	minuteLayout = "2006-01-02 15:04"
	monthLayout  = "2006-01"
)

var layoutByStep = map[string]string{"hour": minuteLayout, "day": time.DateOnly, "month": monthLayout}

// usageTable has the units that prices are for.
func usageTable(r client.UsageReport, o client.ReportOptions) [][]string {
	row := func(start, org, name string, amounts ...string) (cells []string) {
		if o.Every != "" {
			cells = append(cells, start)
		}
		if o.AllOrgs || o.ByOrg {
			cells = append(cells, org)
		}
		if !o.ByOrg {
			cells = append(cells, name)
		}
		return append(cells, amounts...)
	}
	amounts := func(a client.UsageAmounts) []string {
		gibHours := func(mibSeconds int64) string { return fmt.Sprintf("%.3f GiB-h", float64(mibSeconds)/(3600<<10)) }
		stored := formatSize(a.StoredBytes)
		if o.Every != "" {
			stored = "-"
		}
		return []string{
			formatUsedTime(a.RunningSeconds), formatUsedTime(a.CPUSeconds), gibHours(a.MemoryMiBSeconds), gibHours(a.StoredMiBSeconds),
			stored, formatSize(a.WrittenBytes), formatSize(a.EgressBytes), a.Cost,
		}
	}
	cost := ""
	if r.Total.Cost != "" {
		cost = "COST " + r.Currency
	}
	rows := [][]string{row(strings.ToUpper(o.Every), "ORG", "NAME", "RUNNING", "CPU", "MEMORY", "STORAGE", "STORED NOW", "WRITTEN", "EGRESS", cost)}
	for _, l := range r.Lines {
		rows = append(rows, row(l.Start.UTC().Format(layoutByStep[o.Every]), l.Organization, usageName(l), amounts(l.UsageAmounts)...))
	}
	if len(r.Lines) > 1 {
		total := row("", "", "", amounts(r.Total)...)
		total[0] = "TOTAL"
		rows = append(rows, total)
	}
	return rows
}

func formatUsedTime(seconds float64) string {
	if seconds < 60 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return formatSeconds(int64(seconds + 0.5))
}

func usageName(l client.UsageLine) string {
	switch gone := !l.DeletedAt.IsZero(); {
	case l.Kind == "builds":
		return "(image builds)"
	case l.Kind == "machine" && gone:
		return l.Name + " (destroyed " + l.DeletedAt.UTC().Format(minuteLayout) + ")"
	case l.Kind == "machine":
		return l.Name
	case gone:
		return l.Name + " (" + l.Kind + ", deleted)"
	}
	return l.Name + " (" + l.Kind + ")"
}

// usageRecords has the same columns whatever the report, and no total, so that
// exports can be joined and summed.
func usageRecords(r client.UsageReport, every string) [][]string {
	stamp := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	records := [][]string{{
		"since", "until", "organization", "kind", "name", "id", "labels", "deleted_at", "running_seconds", "cpu_seconds",
		"memory_mib_seconds", "stored_mib_seconds", "stored_bytes", "written_bytes", "egress_bytes", "received_bytes", "cost", "currency",
	}}
	for _, l := range r.Lines {
		since, until := lineBounds(r, l.Start, every)
		records = append(records, []string{
			stamp(since), stamp(until), l.Organization, l.Kind, l.Name, l.ID, strings.Join(l.Labels, " "), stamp(l.DeletedAt),
			strconv.FormatFloat(l.RunningSeconds, 'f', -1, 64), strconv.FormatFloat(l.CPUSeconds, 'f', -1, 64),
			formatCount(l.MemoryMiBSeconds), formatCount(l.StoredMiBSeconds), formatCount(l.StoredBytes),
			formatCount(l.WrittenBytes), formatCount(l.EgressBytes), formatCount(l.ReceivedBytes), l.Cost, r.Currency,
		})
	}
	return records
}

// lineBounds returns the part of the report's period that a line covers.
func lineBounds(r client.UsageReport, start time.Time, every string) (since, until time.Time) {
	start = start.UTC()
	end := map[string]time.Time{"hour": start.Add(time.Hour), "day": start.AddDate(0, 0, 1), "month": start.AddDate(0, 1, 0)}[every]
	if since, until = start, cmp.Or(end, r.Until); since.Before(r.Since) {
		since = r.Since
	}
	if until.After(r.Until) {
		until = r.Until
	}
	return since, until
}
