package console

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/frontend/console/plot"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

// chartRanges are those of the API. refresh is in seconds.
var chartRanges = []struct {
	name, title string
	refresh     int
}{{"15m", "15 min", 5}, {"1h", "1 hour", 15}, {"24h", "24 hours", 60}, {"7d", "7 days", 60}, {"30d", "30 days", 300}}

// The shades behind a step of a machine's chart, which are also the names of their styles.
const (
	shadeAsleep = "asleep"
	shadeDozing = "dozing" // for most of the step
	shadeGap    = "gap"
)

// chartsView is a machine's charts over one range.
type chartsView struct {
	chosen  string
	refresh int
	board   chartBoard
	problem *problem
}

func loadCharts(r request, m client.MachineInfo) chartsView {
	v := chartsView{chosen: chartRanges[0].name, refresh: chartRanges[0].refresh}
	for _, span := range chartRanges {
		if span.name == r.URL.Query().Get("range") {
			v.chosen, v.refresh = span.name, span.refresh
		}
	}
	if stats, err := r.machine().Stats(r.Context(), client.StatsOptions{Range: v.chosen}); err != nil {
		v.problem = new(r.explain(err))
	} else {
		v.board = statsBoard(stats, m.Created)
	}
	return v
}

func statsBoard(s client.Stats, created time.Time) chartBoard {
	step := time.Duration(s.StepSeconds) * time.Second
	b := chartBoard{id: "load", inDays: step >= 24*time.Hour}
	cpu := chart{
		title: "CPU", value: writeCPUs(s.Now.CPUs), note: "of " + ui.Plural(s.Limits.CPUs, "CPU"),
		limit: float64(s.Limits.CPUs), used: s.Now.CPUs, write: writeCPUs, round: func(v float64) float64 { return plot.Decimal(max(v, 0.1)) },
	}
	memory := chart{
		title: "Memory", value: ui.Size(s.Now.MemoryBytes), note: "of " + ui.Size(s.Limits.MemoryBytes),
		limit: float64(s.Limits.MemoryBytes), used: float64(s.Now.MemoryBytes), write: writeBytes, round: roundToMiB,
	}
	disk := chart{
		title: "Disk", value: ui.Size(s.DiskUsedBytes), note: "of " + ui.Size(s.Limits.DiskBytes), caption: "Stored, with checkpoints and saved memory",
		limit: float64(s.Limits.DiskBytes), used: float64(s.DiskUsedBytes), write: writeBytes, round: roundToMiB,
	}
	cpu.caption, memory.caption = "CPUs in use", "In use while running"
	if s.State != client.Running {
		cpu.value, memory.value = stateTitle(s.State), stateTitle(s.State)
		cpu.note, memory.note = ui.Plural(s.Limits.CPUs, "CPU"), ui.Size(s.Limits.MemoryBytes)
	}
	samples := map[int64]client.Sample{}
	for _, sample := range s.Samples {
		samples[sample.Start.Unix()] = sample
	}
	for start := s.Since; start.Before(s.Until); start = start.Add(step) {
		sample, measured := samples[start.Unix()]
		at := chartStep{start: start, listed: measured}
		cpus, held := math.NaN(), math.NaN()
		switch {
		case !measured && start.After(created):
			at.shade = shadeGap
		case !measured:
		case sample.RunningSeconds == 0:
			at.shade, at.remark = shadeAsleep, "Asleep"
		default:
			cpus, held = sample.CPUs, float64(sample.MemoryBytes)
			if sample.RunningSeconds < sample.Seconds*0.95 {
				at.remark = "Ran for " + writeSeconds(sample.RunningSeconds)
			}
			if sample.RunningSeconds < sample.Seconds/2 {
				at.shade = shadeDozing
			}
		}
		b.steps = append(b.steps, at)
		cpu.values, memory.values = append(cpu.values, cpus), append(memory.values, held)
		disk.values = append(disk.values, cmp.Or(float64(sample.StoredBytes), math.NaN())) // none until it is first measured
	}
	if present := &b.steps[len(b.steps)-1]; present.shade == shadeGap {
		present.shade = "" // it has only just begun
	}
	b.charts = []chart{cpu, memory, disk}
	return b
}

func roundToMiB(v float64) float64 { return plot.Binary(max(v, 1<<20)) }

func writeCPUs(v float64) string { return strconv.FormatFloat(v, 'f', 2, 64) }

func writeBytes(v float64) string { return ui.Size(int64(v)) }

// writeNumber keeps three digits, or all that are before the point.
func writeNumber(v float64) string {
	if v >= 100 {
		return ui.Count(int64(math.Round(v)))
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64) // it has just been written
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func writeSeconds(v float64) string {
	switch {
	case v > 3600:
		return writeNumber(v/3600) + " h"
	case v > 60:
		return writeNumber(v/60) + " min"
	}
	return writeNumber(v) + " s"
}
