package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
)

func benchCommand() *cobra.Command {
	var only []string
	var isolation client.Isolation
	runs := countFlag(bench.DefaultRuns)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure how fast the server creates, wakes and forks",
		Long: `Measure how fast the server creates, wakes and forks, and say on what hardware.

It takes some minutes, and loads the host. It makes machines of its own, named
bench-*, and destroys them, after a failure or Ctrl-C too. Run it on the server's
host, or the figures include the network.

The measures are ` + measureNames() + `.
burst creates 50 machines at once, and runs only if --only names it.`,
		Example: `  roost bench
  roost bench --isolation vm --json >figures.json
  roost bench --only create,fork --runs 5`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			measures, err := chooseMeasures(only, cmd.Flags().Changed("only"))
			if err != nil {
				return err
			}
			if isolation != "" && isolation != client.VM && isolation != client.GVisor {
				return usagef("--isolation is vm or gvisor, not %q", isolation)
			}
			c, err := connect(cmd)
			if err != nil {
				return err
			}
			server, err := c.ServerInfo(cmd.Context())
			if err != nil {
				return err
			}
			if err := checkRoomToMeasure(cmd.Context(), c); err != nil {
				return err
			}
			isolation = cmp.Or(isolation, server.Isolation)
			// In a cluster, the machines must be on the node whose hardware is reported.
			lab := bench.NewLab(c, client.MachineOptions{Image: "base", Isolation: isolation, Node: server.Node})
			return runBench(cmd, lab, measures, bench.Runs(runs), newBenchReport(server, isolation))
		},
	}
	cmd.Flags().StringSliceVar(&only, "only", nil, "the `measures` to take, with commas between")
	cmd.Flags().Var(&runs, "runs", "runs of each quick measure; the longer ones get fewer")
	cmd.Flags().StringVar((*string)(&isolation), "isolation", "", "the `boundary` to measure: vm or gvisor (default the server's)")
	return withJSON(cmd)
}

// checkRoomToMeasure spares other machines' automatic checkpoints, which the server deletes
// when it has less than 2 GiB. The measures take up to 2 more.
func checkRoomToMeasure(ctx context.Context, c *client.Client) error {
	const needed = 4 << 30
	usage, _ := c.Usage(ctx) // not every token may see the pool
	free := usage.Pool.FreeBytes
	if usage.PoolGrows {
		free += usage.Host.FreeBytes
	}
	if usage.Pool.Bytes > 0 && free < needed {
		return fmt.Errorf("the server has %s of disk free, and needs %s to be measured; to see what takes it, run: roost df", formatSize(free), formatSize(needed))
	}
	return nil
}

func measureNames() string {
	var names []string
	for _, m := range bench.Suite {
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}

func chooseMeasures(only []string, narrowed bool) ([]bench.Measure, error) {
	if narrowed && len(only) == 0 {
		return nil, usagef("--only needs some of: %s", measureNames())
	}
	for _, name := range only {
		if !slices.ContainsFunc(bench.Suite, func(m bench.Measure) bool { return m.Name == name }) {
			return nil, usagef("there is no measure %q; choose from: %s", name, measureNames())
		}
	}
	return slices.DeleteFunc(slices.Clone(bench.Suite), func(m bench.Measure) bool {
		return !slices.Contains(only, m.Name) && (narrowed || m.OnRequest)
	}), nil
}

// runBench goes on after a measure that fails, and prints what it has in any case.
func runBench(cmd *cobra.Command, lab *bench.Lab, measures []bench.Measure, runs bench.Runs, report *benchReport) error {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), signals...)
	defer stop()
	defer context.AfterFunc(ctx, func() {
		notef(cmd, "Destroying the machines %s*. Another Ctrl-C would leave them.", lab.Prefix())
		time.AfterFunc(time.Second, stop) // one signal can arrive twice, by way of a parent
	})()
	// Or a reader that has gone, as Ctrl-C ends a whole pipeline, would kill the program before it has cleared up.
	signal.Ignore(syscall.SIGPIPE)

	notef(cmd, "Measuring %s, with machines named %s*.", report.boundary(), lab.Prefix())
	var left error
	for _, m := range measures {
		notef(cmd, "Measuring %s...", m.Name)
		figures, err := m.Take(ctx, lab, runs)
		report.add(m.Name, figures)
		if err != nil && ctx.Err() == nil {
			notef(cmd, "%s failed: %v", m.Name, err)
			reason := "failed" // the report is for passing on, and an error may name the server
			if refusal, ok := errors.AsType[*client.Error](err); ok {
				reason = cmp.Or(refusal.Code, reason)
			}
			report.Failures = append(report.Failures, benchFailure{m.Name, reason})
		}
		if left = lab.Clear(ctx); left != nil || ctx.Err() != nil {
			break
		}
	}
	switch err := show(cmd, report, report.write); {
	case left != nil:
		return fmt.Errorf("machines may be left; to find them, run: roost list --prefix %s\n%w", lab.Prefix(), left)
	case ctx.Err() != nil:
		return exitStatus(statusInterrupted)
	case len(report.Failures) > 0:
		return fmt.Errorf("%d of %d measures failed; --only chooses which to take", len(report.Failures), len(measures))
	default:
		return err
	}
}
