// Package spriteenv is the command sprite-env, by which programs in a machine
// use its API socket. It is a mode of the agent's program, so it does without
// net/http and a command-line library.
package spriteenv

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Name is what the agent's program is called in this mode.
const Name = "sprite-env"

// Exit statuses.
const (
	statusFailed = 1
	statusUsage  = 2
)

// Env is what a command works with.
type Env struct {
	Socket         string
	Stdout, Stderr io.Writer
}

type command struct {
	// name is one word, or a group's and its own.
	name, operands, summary string
	// define adds the command's flags, and returns what runs it.
	define func(*flag.FlagSet) action
}

type action func(e Env, operands []string) error

// plain defines a command that has no flags.
func plain(run action) func(*flag.FlagSet) action {
	return func(*flag.FlagSet) action { return run }
}

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command line args and returns the exit status.
func Main(e Env, args []string) int {
	err := e.run(args)
	if err == nil {
		return 0
	}
	fmt.Fprintf(e.Stderr, "%s: %v\n", Name, err)
	if errors.As(err, &usageError{}) {
		return statusUsage
	}
	return statusFailed
}

func isHelp(arg string) bool { return arg == "help" || arg == "-h" || arg == "--help" }

func (e Env) run(args []string) error {
	switch {
	case len(args) == 0:
		listCommands(e.Stderr, "")
		return usagef("a command is missing")
	case isHelp(args[0]) && len(args) == 1:
		listCommands(e.Stdout, "")
		return nil
	case isHelp(args[0]):
		return e.run(slices.Concat(args[1:], []string{"--help"}))
	case args[0] == "curl" && len(args) > 1 && !isHelp(args[1]):
		return e.curl(args[1:]) // its options are not ours to parse
	}
	all := commands()
	// "checkpoint create" is how it is said outside.
	if slices.ContainsFunc(all, func(c command) bool { return strings.HasPrefix(c.name, args[0]+"s ") }) {
		args = slices.Concat([]string{args[0] + "s"}, args[1:])
	}
	for _, c := range all {
		if words := strings.Fields(c.name); len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
			return c.run(e, args[len(words):])
		}
	}
	group := args[0] + " "
	switch {
	case !slices.ContainsFunc(all, func(c command) bool { return strings.HasPrefix(c.name, group) }):
		return usagef("there is no command %q; run: %s --help", args[0], Name)
	case len(args) == 1:
		listCommands(e.Stderr, group)
		return usagef("%sneeds a command", group)
	case isHelp(args[1]):
		listCommands(e.Stdout, group)
		return nil
	}
	return usagef("there is no command %q; run: %s %s--help", group+args[1], Name, group)
}

func (c command) usage() string { return strings.TrimSpace(c.name + " " + c.operands) }

func listCommands(w io.Writer, prefix string) {
	fmt.Fprintf(w, "Usage: %s COMMAND\n\nManage this machine from inside. Results are JSON. The guide is /.sprite/llm.txt.\n\n", Name)
	for _, c := range commands() {
		if strings.HasPrefix(c.name, prefix) {
			fmt.Fprintf(w, "  %-29s %s\n", c.usage(), c.summary)
		}
	}
	fmt.Fprintf(w, "\nFor a command's options: %s COMMAND --help\nExit status: 0 done, %d failed, %d wrong usage.\n", Name, statusFailed, statusUsage)
}

func (c command) run(e Env, args []string) error {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	run := c.define(flags)
	operands, err := parse(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		c.help(e.Stdout, flags)
		return nil
	}
	if err == nil {
		err = checkOperands(strings.Fields(c.operands), operands)
	}
	if err != nil {
		return usagef("%w; run: %s %s --help", err, Name, c.name)
	}
	return run(e, operands)
}

// parse takes flags before, between and after the operands.
func parse(flags *flag.FlagSet, args []string) (operands []string, _ error) {
	for {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return operands, err
		}
		operands, args = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

func checkOperands(wanted, given []string) error {
	switch {
	case len(given) < len(wanted):
		return fmt.Errorf("%s is missing", strings.TrimSuffix(wanted[len(given)], "..."))
	case slices.Contains(given, ""):
		return errors.New("an argument is empty")
	case len(given) > len(wanted) && (len(wanted) == 0 || !strings.HasSuffix(wanted[len(wanted)-1], "...")):
		return fmt.Errorf("unexpected argument %q", given[len(wanted)])
	}
	return nil
}

func (c command) help(w io.Writer, flags *flag.FlagSet) {
	fmt.Fprintf(w, "Usage: %s %s\n\n%s.\n", Name, c.usage(), c.summary)
	heading := "\nOptions:\n"
	flags.VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		fmt.Fprintf(w, "%s  %-22s %s\n", heading, "--"+f.Name+" "+value, text)
		heading = ""
	})
}
