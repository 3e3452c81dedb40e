package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// withJSON gives a command the flag that show reads.
func withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print the result as JSON")
	return cmd
}

// wantsJSON is false for a command without that flag.
func wantsJSON(cmd *cobra.Command) bool {
	asJSON, _ := cmd.Flags().GetBool("json")
	return asJSON
}

// show prints result as JSON if that was asked for, and otherwise calls text.
func show(cmd *cobra.Command, result any, text func(w io.Writer) error) error {
	if !wantsJSON(cmd) {
		return text(cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// done reports a change: as JSON on stdout, or as a sentence on stderr.
func done(cmd *cobra.Command, result any, format string, args ...any) error {
	return show(cmd, result, func(io.Writer) error {
		notef(cmd, format, args...)
		return nil
	})
}

// showID reports something new by its id alone, for a script to capture.
func showID(cmd *cobra.Command, result any, id string) error {
	return show(cmd, result, func(w io.Writer) error {
		_, err := fmt.Fprintln(w, plain(id))
		return err
	})
}

// showList prints a row for each item, or says on stderr that there are none.
func showList[T any](cmd *cobra.Command, items []T, none string, header []string, row func(T) []string) error {
	return show(cmd, items, func(w io.Writer) error {
		if len(items) == 0 {
			notef(cmd, "%s", none)
			return nil
		}
		rows := [][]string{header}
		for _, item := range items {
			rows = append(rows, row(item))
		}
		return writeTable(w, rows)
	})
}

func writeTable(w io.Writer, rows [][]string) error {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, plain(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), plainLines(fmt.Sprintf(format, args...)))
}

// remark adds a sentence for a person to a result, unless that is JSON.
func remark(cmd *cobra.Command, format string, args ...any) {
	if !wantsJSON(cmd) {
		notef(cmd, format, args...)
	}
}

// plain keeps text that a guest may have chosen from steering the terminal.
func plain(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return -1
		}
		return r
	}, s)
}

func plainLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = plain(line)
	}
	return strings.Join(lines, "\n")
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// working runs a call to the server. If that takes a while and stderr is a
// terminal, it shows what is going on and for how long.
func working[T any](what string, call func() (T, error)) (T, error) {
	if !isTerminal(os.Stderr) {
		return call()
	}
	finished, cleared := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(cleared)
		showElapsed(plain(what), finished)
	}()
	defer func() {
		close(finished)
		<-cleared
	}()
	return call()
}

func showElapsed(what string, finished <-chan struct{}) {
	start, line := time.Now(), ""
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			line = fmt.Sprintf("%s... %ds", what, int(time.Since(start).Seconds()))
			fmt.Fprint(os.Stderr, "\r", line)
		case <-finished:
			if line != "" {
				fmt.Fprint(os.Stderr, "\r", strings.Repeat(" ", len(line)), "\r")
			}
			return
		}
	}
}

// progressOf returns where a command shows the lines of the server's progress.
func progressOf(cmd *cobra.Command) io.Writer { return plainWriter{cmd.ErrOrStderr()} }

type plainWriter struct{ io.Writer }

func (w plainWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, plainLines(string(p)))
	return len(p), err
}

// overStatus writes lines in place of the one that working keeps redrawing.
type overStatus struct{ io.Writer }

func (w overStatus) Write(p []byte) (int, error) {
	if isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	return w.Writer.Write(p)
}

func formatSize(bytes int64) string { return units.BytesSize(float64(bytes)) }

func formatCount(n int64) string { return fmt.Sprint(n) }

func formatTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func formatAge(t time.Time) string { return formatSpan(time.Since(t)) + " ago" }

// formatSpan rounds down to one unit.
func formatSpan(span time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case span < time.Minute:
		return fmt.Sprintf("%ds", max(0, span)/time.Second)
	case span < time.Hour:
		return fmt.Sprintf("%dm", span/time.Minute)
	case span < 2*day:
		return fmt.Sprintf("%dh", span/time.Hour)
	default:
		return fmt.Sprintf("%dd", span/day)
	}
}
