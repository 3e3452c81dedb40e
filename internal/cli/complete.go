package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// completionPatience is how long the Tab key waits for the server.
const completionPatience = time.Second

// completer asks the server what may be typed. Any failure means no suggestions.
type completer struct {
	ctx    context.Context
	client *client.Client
}

// complete suggests the next argument of any command, by its operands.
func complete(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if operandsOf(cmd).at(len(args)) == "IMAGE" {
		return completeImage(cmd, args, typed)
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	c, err := connect(cmd)
	ask, o := completer{ctx, c}, operandsOf(cmd)
	if o.at(0) == "SRC" {
		if err != nil {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return ask.places(typed)
	}
	if err != nil || cmd.Parent() == cmd.Root() && cmd.Name() == "create" || afterDash(cmd) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var selected string
	if takesSelection(cmd) {
		s, _ := findSelection() // a bad file selects nothing
		selected = s.Machine
	}
	var found []string
	switch {
	case len(args) == 0 && o.at(0) == "NAME":
		found = slices.Concat(ask.machines(typed), ask.within(selected, o.at(1)))
	case len(args) == 0:
	case selected != "" && mayNotBeAName(o, args[0]):
		found = ask.within(selected, o.at(len(args)+1))
	default:
		found, args = ask.within(args[0], o.at(len(args))), args[1:]
	}
	found = slices.DeleteFunc(found, func(s string) bool {
		value, _, _ := strings.Cut(s, "\t")
		return !strings.HasPrefix(value, typed) || slices.Contains(args, value) || !safeWord(value)
	})
	return found, cobra.ShellCompDirectiveNoFileComp
}

// afterDash reports whether a program's own arguments are being typed. Cobra adds a
// "--" of its own while it completes, so ArgsLenAtDash cannot tell.
func afterDash(cmd *cobra.Command) bool {
	return operandsOf(cmd).program && slices.Contains(os.Args[:len(os.Args)-1], "--")
}

// safeWord keeps what a guest has named from meaning anything to the user's shell.
func safeWord(s string) bool {
	return s != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

// machines gives each name with its state.
func (c completer) machines(prefix string) (found []string) {
	machines, _ := c.client.ListMachines(c.ctx, client.ListOptions{Prefix: prefix})
	for _, m := range machines {
		found = append(found, cobra.CompletionWithDesc(m.Name, string(m.State)))
	}
	return found
}

// within lists a machine's checkpoints, services or sessions.
func (c completer) within(machine, operand string) (found []string) {
	if machine == "" {
		return nil
	}
	m := c.client.Machine(machine)
	switch {
	case operand == "CHECKPOINT":
		checkpoints, _ := m.Checkpoints(c.ctx)
		for _, checkpoint := range checkpoints {
			found = append(found, cobra.CompletionWithDesc(checkpoint.ID, strings.TrimSpace(formatAge(checkpoint.Created)+" "+plain(checkpoint.Comment))))
		}
	case operand == "SERVICE" && c.hasMemory(m):
		services, _ := m.Services(c.ctx)
		for _, s := range services {
			found = append(found, cobra.CompletionWithDesc(s.Name, plain(string(s.State.Status))))
		}
	case operand == "ID" && c.hasMemory(m):
		sessions, _ := m.Sessions(c.ctx)
		for _, s := range sessions {
			if s.ExitCode == nil {
				found = append(found, cobra.CompletionWithDesc(s.ID, plain(shortCommand(s.Args))))
			}
		}
	}
	return found
}

// hasMemory keeps the Tab key from booting a machine that was stopped.
func (c completer) hasMemory(m *client.Machine) bool {
	info, err := m.Info(c.ctx)
	return err == nil && info.State != client.Stopped
}

// places completes an argument of cp. A shell offers either files or suggestions,
// so machines come only where no file fits.
func (c completer) places(typed string) ([]string, cobra.ShellCompDirective) {
	if strings.HasPrefix(typed, ":") || inMachine(typed) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if files, _ := filepath.Glob(typed + "*"); len(files) > 0 || !machineName.MatchString(typed) {
		return nil, cobra.ShellCompDirectiveDefault
	}
	found := c.machines(typed)
	for i := range found {
		found[i] = strings.Replace(found[i], "\t", ":\t", 1)
	}
	return found, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}
