package journal

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// maxTypes bounds the patterns of a filter.
const maxTypes = 50

// subjects are the first words of the types of event.
var subjects = map[string]bool{
	"machine": true, "checkpoint": true, "egress": true, "connector": true, "network": true,
	"allowance": true, "limit": true, "journal": true,
}

var typePattern = regexp.MustCompile(`^[a-z_]{1,40}(\.[a-z_]{1,40})?$`)

// Types selects events. Each is a type, or the first word of some. None selects all.
type Types []string

// ParseTypes reads lists with commas between, in which machine.* is machine.
func ParseTypes(lists ...string) (Types, error) {
	types := Types{}
	for text := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(lists, ","), ",", " ")) {
		stem := stemOf(text)
		if stem == "" {
			return Types{}, nil
		}
		if subject, _, _ := strings.Cut(stem, "."); !typePattern.MatchString(stem) || !subjects[subject] {
			return nil, fault.New(fault.Invalid, "no event has the type %.60q; a type is like machine.created, and begins with one of: %s",
				text, strings.Join(slices.Sorted(maps.Keys(subjects)), ", "))
		}
		if !slices.Contains(types, stem) {
			types = append(types, stem)
		}
		if len(types) > maxTypes {
			return nil, fault.New(fault.Invalid, "there may be %d types; a first word such as machine stands for all of its kind", maxTypes)
		}
	}
	return types, nil
}

func stemOf(pattern string) string { return strings.TrimRight(strings.ToLower(pattern), ".*") }

// Match reports whether events of a type are selected. The news of a loss always
// is, since it may stand for any.
func (types Types) Match(kind string) bool {
	return len(types) == 0 || kind == Lost ||
		slices.ContainsFunc(types, func(stem string) bool { return strings.HasPrefix(kind+".", stem+".") })
}
