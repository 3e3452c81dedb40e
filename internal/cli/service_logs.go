package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func serviceLogsCommand() *cobra.Command {
	var (
		options    client.ServiceLogOptions
		lines      uint
		timestamps bool
	)
	cmd := &cobra.Command{
		Use:     "logs NAME SERVICE",
		Aliases: []string{"log"},
		Short:   "Print what a service has written",
		Long: `Print what a service has written to stdout and stderr, also after it is deleted.
With --json, each event is a line of JSON.`,
		Example: `  roost service logs web app --lines 50
  roost service logs web app --follow --timestamps`,
		Args: takes("NAME", "SERVICE"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			if cmd.Flags().Changed("lines") {
				options.Lines = new(int(min(lines, 1<<30)))
			}
			printer := logPrinter{cmd: cmd, timestamps: timestamps}
			for e, err := range m.ServiceLogs(cmd.Context(), args[0], options) {
				if err == nil {
					err = printer.print(e)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on with new output, which keeps the machine awake")
	cmd.Flags().UintVarP(&lines, "lines", "n", 0, "print only this `number` of the last lines (default all)")
	cmd.Flags().BoolVarP(&timestamps, "timestamps", "t", false, "begin each line with its time and stream")
	return withJSON(cmd)
}

type logPrinter struct {
	cmd        *cobra.Command
	timestamps bool
	midLine    bool
}

func (p *logPrinter) print(e client.ServiceEvent) error {
	out := p.cmd.OutOrStdout()
	switch {
	case wantsJSON(p.cmd):
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(e)
	case isOutput(e):
		text := e.Data
		if p.timestamps && !p.midLine {
			text = fmt.Sprintf("%s [%s] %s", time.UnixMilli(e.Timestamp).Format(time.DateTime+".000"), e.Type, text)
		}
		p.midLine = !strings.HasSuffix(text, "\n")
		_, err := io.WriteString(out, text)
		return err
	case e.Type == "exit" && e.ExitCode != nil:
		notef(p.cmd, "roost: exited with status %d", *e.ExitCode)
	default:
		notef(p.cmd, "roost: %s", cmp.Or(e.Data, e.Type))
	}
	return nil
}
