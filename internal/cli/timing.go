package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// stopwatch is the flag --timing, and what the server reports for it.
type stopwatch struct {
	asked  bool
	timing client.Timing
}

// timedMachine is a machine in JSON, with the timing of what made or woke it.
type timedMachine struct {
	client.MachineInfo
	Timing client.Timing `json:"timing,omitzero"`
}

func (s *stopwatch) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.asked, "timing", false, "show where the server's time went")
}

// context is for the one call that is timed.
func (s *stopwatch) context(cmd *cobra.Command) context.Context {
	if !s.asked {
		return cmd.Context()
	}
	return client.WithTiming(cmd.Context(), &s.timing)
}

func (s *stopwatch) print(cmd *cobra.Command) {
	if !s.asked {
		return
	}
	if s.timing.Steps == nil {
		notef(cmd, "The server is too old to say where its time went; upgrade it to use --timing.")
		return
	}
	ms := func(ms float64) string { return fmt.Sprintf("%8.1f ms", ms) }
	rows := [][]string{{"STEP", fmt.Sprintf("%11s", "START"), fmt.Sprintf("%11s", "TOOK")}}
	for _, step := range s.timing.Steps {
		rows = append(rows, []string{step.Name, ms(step.StartMS), ms(step.TookMS)})
	}
	_ = writeTable(cmd.ErrOrStderr(), append(rows, []string{"total", "", ms(s.timing.TotalMS)})) // like any other note
}
