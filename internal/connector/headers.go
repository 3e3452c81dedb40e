package connector

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/egress"
)

const (
	maxHeaderHosts  = 100
	maxHostHeaders  = 32 // and as many rules
	maxHeadersBytes = 64 << 10
	// hiddenValue is shown in place of a value that could be a secret.
	hiddenValue = "********"
)

var (
	// reference stands in a header's value for the secret that it names.
	reference = regexp.MustCompile(`\$\{e2b\.secrets\.([^{}]*)\}`)
	// harmless is a value that has only references, perhaps after the name of a scheme.
	harmless = regexp.MustCompile(`^((?i:bearer|basic|token) )?(` + reference.String() + `)+$`)

	// ownHeaders frame a request, or say where it goes.
	ownHeaders = slices.Concat(hostHeaders, []string{
		"Host", "Connection", "Content-Length", "Expect", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	})
)

// HeaderRules has, for each host or *.domain, sets of headers by name. Of two sets
// with the same header, the later wins.
type HeaderRules map[string][]map[string]string

// Headers are what is added to one machine's HTTPS requests, in the form that is
// stored. They never change, and hold in any machine of the organization.
type Headers struct {
	// Shown has stars for each value that could be a secret.
	Shown  HeaderRules `json:"shown"`
	Sealed string      `json:"sealed"`
}

func headersOwner(org string) string { return "headers of " + org }

// NamesSecret reports whether any value takes a secret of the organization's.
func (rules HeaderRules) NamesSecret() bool {
	for _, sets := range rules {
		for _, set := range sets {
			if slices.ContainsFunc(slices.Collect(maps.Values(set)), reference.MatchString) {
				return true
			}
		}
	}
	return false
}

// SealHeaders checks and encrypts rules, and returns nil for none. The secrets that
// they name need not exist yet. No error quotes a value.
func (s *Service) SealHeaders(org string, rules HeaderRules) (*Headers, error) {
	if len(rules) == 0 {
		return nil, nil
	} else if len(rules) > maxHeaderHosts {
		return nil, invalid("rules has %d hosts, and may have %d; use wildcards", len(rules), maxHeaderHosts)
	}
	h, joined := &Headers{Shown: HeaderRules{}}, map[string]map[string]string{}
	for _, host := range slices.Sorted(maps.Keys(rules)) {
		target, err := egress.ParseTarget(host, egress.Allow)
		pattern := target.Domain
		if err != nil || pattern == "" || pattern == "*" || len(target.Ports) > 0 || strings.HasSuffix("."+pattern, "."+network.LocalName) {
			return nil, invalid("rules: %.80q is not a domain outside the server; write it like api.example.com or *.example.com, with no scheme or port", host)
		} else if joined[pattern] != nil {
			return nil, invalid("rules: %s is given twice; keep one", pattern)
		}
		if joined[pattern], h.Shown[pattern], err = joinHeaders(rules[host]); err != nil {
			return nil, invalid("rules for %s: %v", pattern, err)
		}
	}
	text, _ := json.Marshal(joined) // both hold only strings
	if shown, _ := json.Marshal(h.Shown); max(len(text), len(shown)) > maxHeadersBytes {
		return nil, invalid("rules may have %d bytes; put long values in secrets", maxHeadersBytes)
	}
	var err error
	h.Sealed, err = s.cfg.Secrets.Seal(headersOwner(org), text)
	return h, err
}

func joinHeaders(sets []map[string]string) (joined map[string]string, shown []map[string]string, _ error) {
	joined, shown = map[string]string{}, make([]map[string]string, len(sets))
	for i, set := range sets {
		shown[i] = map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(set)) {
			value := strings.TrimSpace(set[name])
			if err := checkHeader(name, value); err != nil {
				return nil, nil, err
			}
			joined[http.CanonicalHeaderKey(name)], shown[i][name] = value, hiddenValue
			if harmless.MatchString(value) {
				shown[i][name] = value
			}
		}
	}
	if max(len(sets), len(joined)) > maxHostHeaders {
		return nil, nil, invalid("a host has at most %d rules and as many headers", maxHostHeaders)
	}
	return joined, shown, nil
}

func checkHeader(name, value string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return invalid("a header's name has letters, digits and hyphens, with no colon or space")
	case slices.Contains(ownHeaders, asCGI(name)):
		return invalid("%s says where a request goes or how it is framed, so no rule sets it", name)
	case !httpguts.ValidHeaderFieldValue(value):
		return invalid("the value of %.80s has a line break or another control character", name)
	case value == hiddenValue:
		return invalid("the value of %.80s is the stars that getInfo shows; give the real one", name)
	case strings.Contains(value, "${e2b.identity"):
		return invalid("the value of %.80s asks for a workload identity token, which roost does not issue; use ${e2b.secrets.NAME}", name)
	case strings.Contains(reference.ReplaceAllString(value, ""), "${e2b."):
		return invalid("the value of %.80s has an unknown placeholder; write it like ${e2b.secrets.NAME}", name)
	}
	for _, match := range reference.FindAllStringSubmatch(value, -1) {
		if err := checkSecretName(match[1]); err != nil {
			return err
		}
	}
	return nil
}

// patternFor returns the key of the rules for a host: its own, or else the longest
// wildcard. It is empty if there is none. h may be nil.
func (h *Headers) patternFor(host string) string {
	if h == nil {
		return ""
	}
	for pattern, more := host, true; more; pattern = "*." + host {
		if _, ok := h.Shown[pattern]; ok {
			return pattern
		}
		_, host, more = strings.Cut(host, ".")
	}
	return ""
}
