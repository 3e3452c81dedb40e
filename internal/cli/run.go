package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roostvm/roost/client"
)

const (
	// statusTimedOut is that of timeout(1).
	statusTimedOut = 124
	// maxCodeBytes is more than a server takes.
	maxCodeBytes = 8 << 20
)

type runFlags struct {
	client.CodeOptions
	env     envFlag
	timeout durationFlag
	images  string
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := withJSON(&cobra.Command{
		Use:   "run NAME CODE|-",
		Short: "Run Python, JavaScript or Bash, and keep its variables",
		Long: `Run code in a machine's interpreter, which keeps variables from one run to the next.
With -, the code is read from standard input. The image code-interpreter has what
Python needs, with pandas and matplotlib.

Output and the value of the last expression are printed, and images are saved to files.
Ctrl-C interrupts the code. The exit status is 1 if the code raised an error, 124 after
--timeout, 130 after Ctrl-C, and 125 if roost itself failed.`,
		Example: `  roost create lab --image code-interpreter
  roost run lab 'import pandas as pd; df = pd.DataFrame({"x": [1, 4, 9]})'
  roost run lab 'df.x.sum()'
  roost run lab --images charts 'df.plot();'
  roost run lab --language js '[1, 2].map(n => n * 2)'
  roost run lab --timeout 10m - < analysis.py`,
		Annotations: map[string]string{relaysStatus: "true"},
		Args:        f.check,
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			return f.run(cmd, m, args[0])
		}),
	})
	flags := cmd.Flags()
	flags.StringVarP(&f.Language, "language", "l", "", "the code's `language`: python (the default), javascript, typescript or bash")
	flags.StringVar(&f.Context, "context", "", "run in the context with this `id`, in place of the language's default one")
	flags.VarP(&f.env, "env", "e", "a variable to set for this run; may be repeated")
	flags.Var(&f.timeout, "timeout", "interrupt the code after this long")
	flags.StringVar(&f.images, "images", ".", "the `directory` to save images in")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return usagef("%w (code that starts with - goes after --)", err)
	})
	return cmd
}

func (f *runFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) > 2:
		return usagef("unexpected argument %q; put the code in quotes, or to run a program, use: roost exec", args[2])
	case f.Language != "" && f.Context != "":
		return usagef("give either --language or --context, not both")
	case cmd.Flags().Changed("json") && cmd.Flags().Changed("images"):
		return usagef("--json prints images in base64 and saves none; leave out --images")
	}
	return takes("NAME", "CODE")(cmd, args)
}

func (f *runFlags) run(cmd *cobra.Command, m *client.Machine, code string) (err error) {
	if code == "-" {
		if code, err = readCode(cmd.InOrStdin()); err != nil {
			return err
		}
	}
	f.Env = f.env.asMap()
	// The server interrupts the code when its request ends.
	interruptible, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
	defer stop()
	ctx := interruptible
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(f.timeout))
		defer cancel()
	}
	raised, err := f.relay(ctx, cmd, m, code)
	switch {
	case err == nil && raised:
		return exitStatus(statusFailed)
	case err == nil:
		return nil
	case interruptible.Err() != nil:
		notef(cmd, "roost: the code was interrupted")
		return exitStatus(statusInterrupted)
	case ctx.Err() != nil:
		notef(cmd, "roost: the code timed out after %s and was interrupted", time.Duration(f.timeout))
		return exitStatus(statusTimedOut)
	case errors.Is(err, syscall.EPIPE):
		return exitStatus(statusBrokenPipe)
	}
	return err
}

// relay runs the code, and prints what it gives.
func (f *runFlags) relay(ctx context.Context, cmd *cobra.Command, m *client.Machine, code string) (raised bool, err error) {
	if !wantsJSON(cmd) {
		p := newCodePrinter(cmd, f.images)
		err = m.StreamCode(ctx, code, f.CodeOptions, p.print)
		return p.raised, errors.Join(err, p.unsaved)
	}
	execution, err := m.RunCode(ctx, code, f.CodeOptions)
	if err == nil || execution.Count > 0 {
		err = errors.Join(err, show(cmd, execution, nil))
	}
	return execution.Exception != nil, err
}

// readCode takes a file as any editor saves it: PowerShell writes UTF-16, and Bash
// would take a carriage return for part of a word.
func readCode(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxCodeBytes+1))
	if err != nil {
		return "", fmt.Errorf("read the code: %w", err)
	}
	if len(data) > maxCodeBytes {
		return "", errors.New("the code is too long; copy it to the machine with roost cp, and import it there")
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return "", fmt.Errorf("read the code: %w", err)
	}
	return string(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))), nil
}
