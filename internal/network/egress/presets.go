package egress

import (
	_ "embed"
	"strings"
)

//go:embed builtin.txt
var builtInText string

var (
	builtInRules = parseBuiltIn()
	builtInTable = newTable(builtInRules)
)

// webPorts are those of a preset's host that lists none.
var webPorts = []PortRange{{80, 80}, {443, 443}}

func parseBuiltIn() (rules []Rule) {
	for line := range strings.Lines(builtInText) {
		line, _, _ = strings.Cut(line, "#")
		for target := range strings.FieldsSeq(line) {
			rule, err := presetRule(target)
			if err != nil {
				panic(err) // the list is fixed
			}
			rules = append(rules, rule)
		}
	}
	return rules
}

// imageRules admits exact names only, since an image's author has chosen them.
func imageRules(hosts []string) (rules []Rule) {
	for _, host := range hosts {
		if rule, err := presetRule(host); err == nil && rule.Domain != "" && !strings.Contains(rule.Domain, anyName) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func presetRule(target string) (Rule, error) {
	rule, err := ParseTarget(target, Allow)
	if len(rule.Ports) == 0 {
		rule.Ports = webPorts
	}
	return rule, err
}
