//go:build linux && soak

package cli

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakBench(t *testing.T) {
	// Emulation leaves out what takes it many minutes.
	for isolation, only := range map[string]string{"gvisor": measureNames(), "vm": "create, exec, resume, boot, wake, fork, refork, checkpoint, restore"} {
		t.Run(isolation, func(t *testing.T) {
			server := roosttest.Start(t, roosttest.Options{})
			var progress strings.Builder
			cmd := server.Command("bench", "--json", "--runs", "1", "--isolation", isolation, "--only", strings.ReplaceAll(only, " ", ""))
			cmd.Stderr = &progress
			out, err := cmd.Output()
			var report benchReport
			if err != nil || json.Unmarshal(out, &report) != nil {
				t.Fatalf("%v: %s%s", err, &progress, out)
			}
			if string(report.Isolation) != isolation || (report.Accel == "tcg") != (isolation == "vm") {
				t.Errorf("got %s", out)
			}
			for name := range strings.SplitSeq(only, ", ") {
				loads := strings.Contains(name, "fork") || strings.Contains(name, "wake")
				if !slices.ContainsFunc(report.Figures, func(f benchFigure) bool {
					return f.Measure == name && f.Took.MedianMS > 0 && (!loads || f.Read.MedianMS > f.Took.MedianMS)
				}) {
					t.Errorf("%s has no figure in %s", name, out)
				}
			}
			if left, err := server.Client.ListMachines(t.Context(), client.ListOptions{}); err != nil || len(left) > 0 {
				t.Errorf("it left %v, %v", left, err)
			}
		})
	}
}
