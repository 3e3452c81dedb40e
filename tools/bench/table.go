package main

import (
	"fmt"
	"strings"

	"github.com/roostvm/roost/internal/bench"
)

// row is one line of the table.
type row struct {
	Measure  string  `json:"measure"`
	Runs     int     `json:"runs"`
	Roost    string  `json:"roost"`
	Baseline string  `json:"baseline,omitempty"`
	Ratio    float64 `json:"ratio,omitempty"`
	// AtMost is the target for Ratio. Any other kind of target is in OtherTarget.
	AtMost      float64 `json:"at_most,omitempty"`
	OtherTarget string  `json:"other_target,omitempty"`
	Met         bool    `json:"met,omitempty"`
}

// noTarget is for a row that only informs.
const noTarget = 0

func compare(measure string, ours bench.Samples, baseline string, theirs bench.Samples, target float64) row {
	ratio := float64(ours.Median()) / float64(theirs.Median())
	return row{
		Measure: measure, Runs: len(ours), Roost: ours.String(), Baseline: fmt.Sprintf("%s: %v", baseline, theirs),
		Ratio: ratio, AtMost: target, Met: ratio <= target,
	}
}

const untilRead = "↳ until all of its memory is read"

// compareLoads is for a wake or a fork.
func compareLoads(measure string, ours bench.Result, baseline string, theirs bench.Result, target float64) []row {
	return []row{compare(measure, ours.Took, baseline, theirs.Took, target), compare(untilRead, ours.Read, "likewise", theirs.Read, noTarget)}
}

func sizeRow(measure string, runs int, mib, targetMiB float64) row {
	return row{Measure: measure, Runs: runs, Roost: fmt.Sprintf("%.1f MiB", mib), OtherTarget: fmt.Sprintf("%g MiB", targetMiB), Met: mib <= targetMiB}
}

func times(ratio float64) string { return fmt.Sprintf("%.3g×", ratio) }

func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Measure | Runs | roost, median / p95 | Baseline, median / p95 | Ratio | Target | Met |\n| --- | --- | --- | --- | --- | --- | --- |\n")
	for _, r := range rows {
		ratio, target, met := "", r.OtherTarget, ""
		if r.Ratio > 0 {
			ratio = times(r.Ratio)
		}
		if r.AtMost > 0 {
			target = times(r.AtMost)
		}
		if r.Met {
			met = "yes"
		} else if target != "" {
			met = "**no**"
		}
		fmt.Fprintf(&text, "| %s | %d | %s | %s | %s | %s | %s |\n", r.Measure, r.Runs, r.Roost, r.Baseline, ratio, target, met)
	}
	return text.String()
}
