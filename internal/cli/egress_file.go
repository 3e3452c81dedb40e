package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/network/egress"
)

// readPolicyFile parses the file here, so that an error names the line as the user has it.
func readPolicyFile(cmd *cobra.Command, path string) (*egress.Policy, error) {
	if err := refuseFile(cmd, path); err != nil {
		return nil, err
	}
	source, name := cmd.InOrStdin(), "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("read the policy: %w", err)
		}
		defer file.Close()
		source, name = file, path
	}
	text, err := io.ReadAll(io.LimitReader(source, egress.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the policy: %w", err)
	}
	policy, err := egress.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", name, err)
	}
	return policy, nil
}

// addPolicyFlags is for create.
func addPolicyFlags(cmd *cobra.Command, into **client.NetworkPolicy) {
	path := cmd.Flags().String("policy", "", "a `file` with its egress policy (default the organization's)")
	targets := cmd.Flags().StringArray("allow", nil, "a `target` that it may reach, as for policy allow; may be repeated")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		policy := egress.Open
		if cmd.Flags().Changed("policy") {
			if policy, err = readPolicyFile(cmd, *path); err != nil {
				return err
			}
			*into = new(toClientPolicy(policy))
		}
		for _, target := range *targets {
			rule, err := egress.ParseTarget(target, egress.Allow)
			if err != nil {
				return usageError{err}
			}
			if policy, err = policy.Apply(egress.Edit{Add: []egress.Rule{rule}}); err != nil {
				return err
			}
			*into = new(toClientPolicy(policy))
		}
		return run(cmd, args)
	}
}

func toClientPolicy(policy *egress.Policy) client.NetworkPolicy {
	doc := policy.Document()
	converted := client.NetworkPolicy{Rules: make([]client.NetworkRule, len(doc.Rules)), AllowECH: doc.AllowECH, WithinDefault: doc.WithinDefault}
	for i, rule := range doc.Rules {
		converted.Rules[i] = toClientRule(rule)
	}
	return converted
}

func toClientRule(rule egress.Rule) client.NetworkRule {
	converted := client.NetworkRule{Domain: rule.Domain, CIDR: rule.CIDR, Action: rule.Action, Include: rule.Include}
	for _, ports := range rule.Ports {
		converted.Ports = append(converted.Ports, client.PortRange(ports))
	}
	return converted
}
