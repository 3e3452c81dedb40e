// Package egress decides what a machine may reach, and keeps the record of what it
// reached and was refused. It opens no socket.
package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// The actions of a rule.
const (
	Allow = "allow"
	Deny  = "deny"
)

// What a rule can include.
const (
	// BuiltIn is roost's list of code hosts, package registries and model APIs.
	BuiltIn = "builtin"
	// Defaults is BuiltIn and the package hosts of the machine's image.
	Defaults = "defaults"
)

const (
	// anyName is the domain that matches every name.
	anyName       = "*"
	maxNameBytes  = 253
	maxLabelBytes = 63
	maxPortRanges = 64
)

// Rule has one of Domain, CIDR and Include. Without Ports it is for every port.
type Rule struct {
	Domain  string      `json:"domain,omitzero"`
	CIDR    string      `json:"cidr,omitzero"`
	Ports   []PortRange `json:"ports,omitempty"`
	Action  string      `json:"action,omitzero"`
	Include string      `json:"include,omitzero"`
}

// ParseTarget makes a rule of a target as people type it: a domain, an address or
// a range, with ":PORT,FIRST-LAST" if it is for some ports, or a preset's name.
func ParseTarget(text, action string) (Rule, error) {
	rule := Rule{Action: action}
	host, ports, hasPorts := strings.Cut(text, ":")
	if strings.HasPrefix(ports, "//") {
		return rule, fmt.Errorf("%.80q is a URL; give its host alone, as in example.com or example.com:8443", text)
	} else if strings.Contains(ports, ":") { // IPv6
		host, hasPorts = text, false
	}
	before, _, _ := strings.Cut(host, "/")
	if _, err := netip.ParseAddr(before); err == nil {
		rule.CIDR = host
	} else if strings.EqualFold(host, Defaults) || strings.EqualFold(host, BuiltIn) {
		rule.Include = host
	} else {
		rule.Domain = host
	}
	if hasPorts {
		for item := range strings.SplitSeq(ports, ",") {
			r, err := parsePorts(item)
			if err != nil {
				return rule, err
			}
			rule.Ports = append(rule.Ports, r)
		}
	}
	return rule.normal()
}

// Target is the rule without its action, as ParseTarget takes it.
func (r Rule) Target() string {
	target := r.Domain + r.CIDR + r.Include
	for i, ports := range r.Ports {
		target += string(":,"[min(i, 1)]) + ports.String()
	}
	return target
}

// normal checks a rule, and returns it in the one spelling that is stored.
func (r Rule) normal() (_ Rule, err error) {
	r.Action, r.Include = strings.ToLower(strings.TrimSpace(r.Action)), strings.ToLower(strings.TrimSpace(r.Include))
	switch subjects := slices.DeleteFunc([]string{r.Domain, r.CIDR, r.Include}, func(s string) bool { return s == "" }); {
	case len(subjects) != 1:
		return r, errors.New(`a rule needs exactly one of "domain", "cidr" and "include"`)
	case r.Include != "" && r.Include != Defaults && r.Include != BuiltIn:
		return r, fmt.Errorf("there is no preset %.80q; include %q or %q", r.Include, Defaults, BuiltIn)
	case r.Include != "" && (len(r.Ports) > 0 || r.Action != "" && r.Action != Allow):
		return r, fmt.Errorf("the preset %q only allows, and takes no ports; remove it, or deny its hosts by name", r.Include)
	case r.Include != "":
		return Rule{Include: r.Include}, nil
	case r.Action == "":
		return r, fmt.Errorf(`the rule for %.80q needs an "action" of "allow" or "deny"`, subjects[0])
	case r.Action != Allow && r.Action != Deny:
		return r, fmt.Errorf(`the rule for %.80q needs an "action" of "allow" or "deny", not %.80q`, subjects[0], r.Action)
	case len(r.Ports) > maxPortRanges:
		return r, fmt.Errorf("a rule lists at most %d ports; join some into a range, such as \"8000-8100\"", maxPortRanges)
	case r.Domain != "":
		r.Domain, err = normalDomain(r.Domain)
	default:
		r.CIDR, err = normalCIDR(r.CIDR)
	}
	r.Ports = merged(r.Ports)
	return r, err
}

// domainNames admits the underscores of service names, and hyphens anywhere.
var domainNames = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())

func normalDomain(text string) (string, error) {
	trimmed := strings.TrimSpace(text)
	if trimmed == anyName || trimmed == anyName+"." {
		return anyName, nil
	}
	rest, wild := strings.CutPrefix(trimmed, "*.")
	ascii, err := domainNames.ToASCII(rest)
	name, valid := Name(ascii)
	if _, notAddress := netip.ParseAddr(strings.Split(rest, "/")[0]); notAddress == nil {
		return "", fmt.Errorf(`%.80q is an address; give it as "cidr", not as "domain"`, text)
	} else if err != nil || !valid {
		return "", fmt.Errorf(`%.80q is not a domain; write it like example.com, *.example.com or *, with no scheme, port or path`, text)
	}
	if wild {
		name = "*." + name
	}
	return name, nil
}

func normalCIDR(text string) (string, error) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("%.80q is not an address or a range; write it like 203.0.113.7 or 203.0.113.0/24", text)
	case prefix != prefix.Masked():
		return "", fmt.Errorf("%q could mean the range %s or the address %s; write one of those", text, prefix.Masked(), prefix.Addr())
	case prefix.Addr().Is4In6():
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.String(), nil
}

// Name returns a host name from a guest in lower case, without its trailing dot.
// It reports false for an address, and for any spelling that a server or a
// resolver might read as another name.
func Name(text string) (string, bool) {
	text = strings.TrimSuffix(text, ".")
	if len(text) > maxNameBytes {
		return "", false
	}
	numeric := false
	for label := range strings.SplitSeq(text, ".") {
		if label == "" || len(label) > maxLabelBytes || strings.ContainsFunc(label, outsideNames) {
			return "", false
		}
		numeric = strings.Trim(label, "0123456789") == ""
	}
	return strings.ToLower(text), !numeric
}

func outsideNames(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// shown returns what a guest gave as a name in printable ASCII, of bounded length.
func shown(text string) string {
	if name, ok := Name(text); ok {
		return name
	}
	quoted := strconv.QuoteToASCII(text[:min(len(text), maxLabelBytes)])
	return quoted[1 : len(quoted)-1]
}
