package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/network/egress"
)

const targetHelp = `A target is example.com, *.example.com, *, an address or a range such as
203.0.113.0/24. Add :443 or :80,8000-8100 for some ports only.`

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Choose what a machine may reach",
		Long: `Choose what a machine may reach.

A policy with any rule refuses all that it does not allow. A change applies at once,
and cuts the connections that it forbids. With --default in place of NAME, a command
is about the policy of every machine that has none of its own.`,
		Example: `  roost policy allow web defaults api.example.com
  roost policy set --default policy.json
  roost egress web --refused`,
	}
	asGroup(cmd)
	cmd.AddCommand(policyGetCommand(), policySetCommand(), policyResetCommand())
	cmd.AddCommand(policyEditCommand(egress.Allow, "Let a machine reach some hosts", `
The target defaults is code hosts, model APIs, package registries and the image's own
package hosts. Where nothing was filtered, all else is now refused.`, "defaults '*.example.com' db.example.com:5432"))
	cmd.AddCommand(policyEditCommand(egress.Deny, "Keep a machine from some hosts", `
Where nothing was filtered, every other name stays allowed.`, "gist.github.com '*:25'"))
	cmd.AddCommand(policyEditCommand("remove", "Take the rules for some hosts out of a machine's policy", `
A policy that loses its last rule refuses everything.`, "db.example.com:5432"))
	return cmd
}

// policySubject is whose policy a command is about.
type policySubject struct {
	client.PolicyHolder
	// machine is empty for the organization.
	machine string
}

// onPolicy gives a command --default, which stands for its NAME. check judges the
// arguments that follow.
func onPolicy(cmd *cobra.Command, check cobra.PositionalArgs, run func(*cobra.Command, policySubject, []string) error) *cobra.Command {
	fallback := cmd.Flags().Bool("default", false, "act on the organization's default policy, in place of NAME's")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *fallback {
			return check(cmd, args)
		} else if len(args) == 0 {
			return usagef("NAME is missing")
		}
		return cmp.Or(takes("NAME")(cmd, args[:1]), check(cmd, args[1:]))
	}
	cmd.RunE = onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if *fallback {
			return run(cmd, policySubject{PolicyHolder: c.DefaultNetworkPolicy()}, args)
		}
		return run(cmd, policySubject{c.Machine(args[0]).NetworkPolicy(), args[0]}, args[1:])
	})
	return withJSON(cmd)
}

// describe says in a sentence what is in force.
func (s policySubject) describe(p client.PolicyInForce) string {
	effect := "filters nothing"
	if n := len(p.Rules); n == 1 {
		effect = "has 1 rule, and refuses all that it does not allow"
	} else if n > 1 {
		effect = fmt.Sprintf("has %d rules, and refuses all that they do not allow", n)
	}
	if len(p.Rules) > 0 && p.AllowECH {
		effect += ", but admits Encrypted Client Hello to any allowed host"
	}
	if p.WithinDefault && p.Source == "machine" {
		effect += ". The default policy holds too"
	}
	switch {
	case s.machine == "" && p.Source == "none":
		return "There is no default policy."
	case s.machine == "":
		return "The default policy " + effect + "."
	case p.Source == "none":
		return s.machine + " has no policy, so nothing is filtered."
	case p.Source == "machine":
		return s.machine + "'s own policy " + effect + "."
	}
	return s.machine + " follows the default policy, which " + effect + "."
}

// report ends a command that has changed the policy.
func (s policySubject) report(cmd *cobra.Command) error {
	p, err := s.Get(cmd.Context())
	if err != nil {
		return err
	}
	return s.done(cmd, p)
}

func (s policySubject) done(cmd *cobra.Command, p client.PolicyInForce) error {
	p.Included.BuiltIn = nil // as in get
	return done(cmd, p, "%s", s.describe(p))
}

func policyGetCommand() *cobra.Command {
	var expand bool
	cmd := &cobra.Command{
		Use:   "get NAME",
		Short: "Show the policy that a machine is held to",
		Example: `  roost policy get web --expand
  roost policy get --default --json >policy.json`,
	}
	cmd.Flags().BoolVar(&expand, "expand", false, "list the hosts of roost's own that a preset stands for")
	return onPolicy(cmd, takes(), func(cmd *cobra.Command, s policySubject, _ []string) error {
		p, err := s.Get(cmd.Context())
		if err != nil {
			return err
		}
		if !expand {
			p.Included.BuiltIn = nil
		}
		return show(cmd, p, func(w io.Writer) error {
			notef(cmd, "%s", s.describe(p))
			if len(p.Rules) == 0 {
				return nil
			}
			rows := appendRuleRows([][]string{{"ACTION", "TARGET", "PORTS", "FROM"}}, p.Rules, p.Source)
			return writeTable(w, appendRuleRows(appendRuleRows(rows, p.Included.Image, "image"), p.Included.BuiltIn, egress.BuiltIn))
		})
	})
}

func appendRuleRows(rows [][]string, rules []client.NetworkRule, from string) [][]string {
	for _, r := range rules {
		var ports []string
		for _, p := range r.Ports {
			ports = append(ports, p.String())
		}
		if r.Include != "" {
			r.Action, ports = "include", []string{"-"}
		}
		rows = append(rows, []string{r.Action, r.Domain + r.CIDR + r.Include, cmp.Or(strings.Join(ports, ","), "all"), from})
	}
	return rows
}

func policySetCommand() *cobra.Command {
	var denyAll, open bool
	cmd := &cobra.Command{
		Use:   "set NAME FILE",
		Short: "Replace a machine's policy",
		Long: `Replace a machine's policy with the JSON in FILE, or on standard input for -:

  {"rules": [
    {"include": "defaults"},
    {"domain": "*.example.com", "action": "allow", "ports": [443]},
    {"cidr": "203.0.113.0/24", "action": "allow"}
  ]}`,
		Example: `  roost policy set web policy.json
  roost policy set web --deny-all`,
	}
	cmd.Flags().BoolVar(&denyAll, "deny-all", false, "allow nothing, in place of FILE")
	cmd.Flags().BoolVar(&open, "open", false, "filter nothing, whatever the default policy says, in place of FILE")
	check := func(cmd *cobra.Command, args []string) error {
		if denyAll && open {
			return usagef("--deny-all and --open contradict each other; give one")
		} else if denyAll || open {
			return takes()(cmd, args)
		}
		return takes("FILE")(cmd, args)
	}
	return onPolicy(cmd, check, func(cmd *cobra.Command, s policySubject, args []string) (err error) {
		policy := egress.Open
		if denyAll {
			policy = egress.Closed
		} else if !open {
			if policy, err = readPolicyFile(cmd, args[0]); err != nil {
				return err
			}
		}
		if err := s.Set(cmd.Context(), toClientPolicy(policy)); err != nil {
			return err
		}
		return s.report(cmd)
	})
}

func policyResetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reset NAME",
		Short:   "Delete a machine's own policy, so that it follows the default",
		Example: `  roost policy reset web`,
	}
	return onPolicy(cmd, takes(), func(cmd *cobra.Command, s policySubject, _ []string) error {
		if err := s.Reset(cmd.Context()); err != nil {
			return err
		}
		return s.report(cmd)
	})
}

func policyEditCommand(verb, short, remark, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " NAME TARGET...",
		Short:   short,
		Long:    short + ".\n\n" + targetHelp + "\n" + remark + "\nA machine that followed the default policy gets a changed copy as its own.",
		Example: "  roost policy " + verb + " web " + example,
	}
	var ech bool
	if verb != "remove" {
		cmd.Flags().BoolVar(&ech, "ech", false, verb+" Encrypted Client Hello, which browsers offer, to hosts that could read another name in it")
	}
	check := func(cmd *cobra.Command, args []string) error {
		if ech && len(args) == 0 {
			return nil
		}
		return takes("TARGET...")(cmd, args)
	}
	return onPolicy(cmd, check, func(cmd *cobra.Command, s policySubject, args []string) error {
		var edit client.PolicyEdit
		if ech {
			edit.AllowECH = new(verb == egress.Allow)
		}
		list, action := &edit.Add, verb
		if verb == "remove" {
			list, action = &edit.Remove, egress.Allow
		}
		for _, target := range args {
			rule, err := egress.ParseTarget(target, action)
			if err != nil {
				return usageError{err}
			}
			*list = append(*list, toClientRule(rule))
		}
		p, err := s.Edit(cmd.Context(), edit)
		if err != nil {
			return err
		}
		return s.done(cmd, p)
	})
}
