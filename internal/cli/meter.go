package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func limitsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "limits",
		Short: "Show the organization's limits, and what counts against them",
		Example: `  roost limits
  roost limits set --org acme --running 20 --runtime 2000h`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return showStanding(cmd, func(c *client.Client) (client.Standing, error) { return c.Limits(cmd.Context()) })
		},
	}
	cmd.AddCommand(setLimitsCommand())
	return withJSON(cmd)
}

func setLimitsCommand() *cobra.Command {
	var change client.LimitChange
	cmd := &cobra.Command{
		Use:   "set",
		Short: "Change an organization's limits, as the server's operator",
		Long: `Change an organization's limits, as the server's operator.

Each takes "none" to remove it, and 0 to allow nothing. Those that you leave out stay
as they are. No limit deletes anything.`,
		Example: `  roost limits set --org acme --create-rate 30/1m --running 20 --disk 500G
  roost limits set --org acme --runtime 2000h
  roost limits set --org acme --running none`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if change == (client.LimitChange{}) {
				return usagef("give --create-rate, --running, --warm, --disk or --runtime")
			}
			return showStanding(cmd, func(c *client.Client) (client.Standing, error) { return c.SetLimits(cmd.Context(), change) })
		},
	}
	flags := cmd.Flags()
	flags.Var(orgLimitFlag{&change.Creations, "rate", func(text string) (int64, error) {
		n, window, err := parseRate(text)
		if window > 0 {
			change.CreationWindowSeconds = &window
		}
		return n, err
	}}, "create-rate", "how many machines may be made in a time, such as 30/1m")
	flags.Var(orgLimitFlag{&change.Running, "number", parseMachineCount}, "running", "how many machines may run at once")
	flags.Var(orgLimitFlag{&change.Warm, "number", parseMachineCount}, "warm", "how many machines may stay paused")
	flags.Var(orgLimitFlag{&change.DiskBytes, "size", parseDiskLimit}, "disk", "how much may be stored, such as 500G")
	flags.Var(orgLimitFlag{&change.RuntimeSeconds, "hours", parseRuntime}, "runtime", "running time of all machines in a month, such as 2000h")
	return withJSON(cmd)
}

// orgLimitFlag takes "none", 0, or what parse does. It is nil until it is set.
type orgLimitFlag struct {
	limit **int64
	kind  string
	parse func(string) (int64, error)
}

func (l orgLimitFlag) Set(text string) (err error) {
	var n int64
	switch text = strings.ToLower(strings.Join(strings.Fields(text), "")); text {
	case "none":
		n = client.NoLimit
	case "0":
	default:
		if n, err = l.parse(text); err != nil {
			return fmt.Errorf("%w, or none for no limit", err)
		}
	}
	*l.limit = &n
	return nil
}

func (l orgLimitFlag) String() string { return "" }
func (l orgLimitFlag) Type() string   { return l.kind }

func parseMachineCount(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, errors.New("it must be a whole number, 0 or more")
	}
	return n, nil
}

// parseDiskLimit takes a size below a mebibyte for one whose unit was forgotten.
func parseDiskLimit(text string) (int64, error) {
	n, err := units.RAMInBytes(text)
	if err != nil || n < 1<<20 || n > maxSize {
		return 0, errors.New("it must be a size of 1M or more, such as 500G or 1.5T")
	}
	return n, nil
}

// parseRuntime takes a bare number for hours, and returns seconds.
func parseRuntime(text string) (int64, error) {
	d, err := time.ParseDuration(text)
	if _, notBare := strconv.ParseFloat(text, 64); notBare == nil {
		d, err = time.ParseDuration(text + "h")
	}
	if err != nil || d < 0 || d%time.Second != 0 {
		return 0, errors.New("it must be a time in whole seconds, such as 2000h or 90m")
	}
	return int64(d / time.Second), nil
}

var windowByWord = map[string]string{
	"s": "1s", "second": "1s", "m": "1m", "min": "1m", "minute": "1m", "h": "1h", "hour": "1h", "d": "24h", "1d": "24h", "day": "24h",
}

func parseRate(text string) (n, windowSeconds int64, err error) {
	count, per, _ := strings.Cut(text, "/")
	if spelled, ok := windowByWord[per]; ok {
		per = spelled
	}
	n, countErr := parseMachineCount(count)
	window, err := time.ParseDuration(per)
	if countErr != nil || err != nil || window <= 0 || window%time.Second != 0 {
		return 0, 0, errors.New("it must be a number and a time, such as 30/1m or 500/day")
	}
	return n, int64(window / time.Second), nil
}

func showStanding(cmd *cobra.Command, ask func(*client.Client) (client.Standing, error)) error {
	c, err := connect(cmd)
	if err != nil {
		return err
	}
	s, err := working("Measuring", func() (client.Standing, error) { return ask(c) })
	if err != nil {
		return err
	}
	return show(cmd, s, func(w io.Writer) error { return writeStanding(w, s) })
}

func writeStanding(w io.Writer, s client.Standing) error {
	var used client.LimitsUsed
	if s.Used != nil {
		used = *s.Used
	}
	row := func(name string, limit *int64, used int64, format func(int64) string, note string) []string {
		cells := []string{name, "none", format(used), note}
		if limit != nil {
			cells[1] = format(*limit)
		}
		if s.Used == nil {
			cells[2] = "-"
		}
		return cells
	}
	disk, renewal := "", "until "+s.RenewsAt.UTC().Format(time.DateOnly)+" (UTC)"
	if s.DiskFull {
		disk = "reached: nothing new can be stored"
	}
	l := s.Limits
	if l.RuntimeSeconds != nil && *l.RuntimeSeconds == 0 {
		renewal = "until it is raised" // a new month brings none
	}
	if s.AllowanceSpent {
		renewal = "spent: the machines sleep " + renewal
	}
	return writeTable(w, [][]string{
		{"LIMIT OF " + s.Organization, "ALLOWED", "USED"},
		row("create-rate", l.Creations, used.Creations, formatCount, "in any "+formatSeconds(l.CreationWindowSeconds)),
		row("running", l.Running, used.Running, formatCount, ""),
		row("warm", l.Warm, used.Warm, formatCount, ""),
		row("disk", l.DiskBytes, used.DiskBytes, formatSize, disk),
		row("runtime", l.RuntimeSeconds, used.RuntimeSeconds, formatSeconds, renewal),
	})
}

// formatSeconds writes 2h for 2h0m0s.
func formatSeconds(n int64) string {
	var text string
	for i, part := range []int64{n / 3600, n / 60 % 60, n % 60} {
		if part > 0 || n == 0 && i == 2 {
			text += fmt.Sprintf("%d%c", part, "hms"[i])
		}
	}
	return text
}
