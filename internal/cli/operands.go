package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/network/egress"
)

// operands are the arguments that a command's usage line names, up to any "--".
// Both the selected machine and completion work from them, for every command.
type operands struct {
	names    []string
	required int
	repeats  bool // the last one
	program  bool // one follows, after "--"
}

var operandName = regexp.MustCompile(`[A-Z]+`)

func operandsOf(cmd *cobra.Command) (o operands) {
	for _, word := range strings.Fields(cmd.Use)[1:] {
		if word == "--" {
			o.program = true
		}
		if strings.HasPrefix(strings.TrimPrefix(word, "["), "-") {
			break
		}
		name := operandName.FindString(word)
		if name == "" { // [flags]
			continue
		}
		if cmd.Name() == "restore" && name == "ID" || cmd.HasParent() && cmd.Parent().Name() == "checkpoint" && name != "NAME" {
			name = "CHECKPOINT"
		}
		o.names, o.repeats = append(o.names, name), strings.Contains(word, "...")
		if !strings.HasPrefix(word, "[") || !strings.HasSuffix(word, "]") {
			o.required++
		}
	}
	return o
}

// at returns the name of an argument, or "" if there is none at that place.
func (o operands) at(i int) string {
	if i >= len(o.names) && (!o.repeats || len(o.names) == 0) {
		return ""
	}
	return o.names[min(i, len(o.names)-1)]
}

// takesSelection reports whether the selected machine may stand for a command's NAME.
func takesSelection(cmd *cobra.Command) bool {
	if o := operandsOf(cmd); o.at(0) != "NAME" || o.required == 0 || cmd.Args == nil || cmd.RunE == nil {
		return false
	}
	return cmd.Parent() != cmd.Root() || cmd.Name() != "create" && cmd.Name() != "destroy"
}

// allowSelection lets NAME be left out of a command.
func allowSelection(cmd *cobra.Command) {
	check, run := cmd.Args, cmd.RunE
	var full []string
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		if full, err = withSelection(cmd, args, check(cmd, args)); err != nil {
			return err
		}
		return check(cmd, full)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return run(cmd, full) }
}

// withSelection puts the selected machine before arguments that lack a NAME.
// refusal is what the command thinks of them as they are.
func withSelection(cmd *cobra.Command, args []string, refusal error) ([]string, error) {
	if overSSH(cmd) != nil {
		return args, nil
	}
	if forOrganization, _ := cmd.Flags().GetBool("default"); forOrganization {
		return args, nil // the flag stands for NAME
	}
	o, dash := operandsOf(cmd), cmd.ArgsLenAtDash()
	given := len(args)
	if o.program && dash >= 0 {
		given = dash
	}
	short := refusal != nil && given < o.required
	doubtful := !short && given > 0 && !o.program && mayNotBeAName(o, args[0])
	if !short && !doubtful {
		return args, nil
	}
	s, err := findSelection()
	switch {
	case short && err != nil:
		return nil, err
	case s.Machine == "" && given == 0:
		return nil, usagef("NAME is missing; give it, or select a machine for this directory with: roost use NAME")
	case s.Machine == "", doubtful && (o.at(given) == "" || mayExist(cmd, args[0])):
		return args, nil
	case given > 0 && args[0] == s.Machine && o.at(1) != "SERVICE":
		return args, nil // something else is missing; only a service can share its machine's name
	}
	if dash >= 0 { // parsing again moves ArgsLenAtDash, and leaves the flags as they are
		if err := cmd.Flags().Parse(slices.Concat([]string{s.Machine}, args[:dash], []string{"--"}, args[dash:])); err != nil {
			return nil, fmt.Errorf("use %s: %w", s.Machine, err)
		}
	}
	return append([]string{s.Machine}, args...), nil
}

var (
	portLike     = regexp.MustCompile(`^\d|:`)
	checkpointID = regexp.MustCompile(`^(v|auto-)\d+$`)
)

// mayNotBeAName reports whether a first argument looks like what follows NAME: a
// port, say, or a checkpoint.
func mayNotBeAName(o operands, arg string) bool {
	return portLike.MatchString(arg) || o.at(1) == "CHECKPOINT" && checkpointID.MatchString(arg) ||
		o.at(1) == "TARGET" && (arg == egress.Defaults || !machineName.MatchString(arg))
}

// mayExist is false only if there is surely no machine of that name.
func mayExist(cmd *cobra.Command, name string) bool {
	if !machineName.MatchString(name) {
		return false
	}
	c, err := connect(cmd)
	if err == nil {
		_, err = c.Machine(name).Info(cmd.Context())
	}
	return !errors.Is(err, client.ErrNotFound)
}
