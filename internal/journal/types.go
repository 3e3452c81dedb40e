package journal

import (
	"maps"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// kinds has the types of event, by their first word. docs/audit.md lists them.
var kinds = map[string][]string{
	"machine": {
		"created", "forked", "running", "paused", "hibernated", "stopped", "destroyed",
		"crashed", "operation_failed", "sync_failed", "checkpoint_failed", "resize_failed", "snapshot_unusable", "cannot_hibernate",
		"memory_left_out", "port_unavailable", "out_of_space", "allowance_spent", "disk_limit", "memory_short",
		"backup_failed", "offloaded", "recovered", "moved", "node_down", "failed_over", "salvaged",
	},
	"checkpoint": {"created", "deleted", "restored"},
	"volume":     {"failed_over", "salvaged", "lost"},
	"sandbox":    {"paused", "resumed"},
	"egress":     {"refused"},
	"network":    {"joined", "left"},
	"backup":     {"failed"},
	"connector":  {"refresh_failed"},
	"allowance":  {"spent", "renewed"},
	"limit":      {"reached", "disk_full", "disk_freed"},
	"journal":    {"dropped"},
}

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
		// A webhook for a misspelled type would be silent for ever.
		subject, verb, whole := strings.Cut(stem, ".")
		if verbs := kinds[subject]; verbs == nil {
			return nil, fault.New(fault.Invalid, "no event has the type %.60q; a type is like machine.created, and begins with one of: %s",
				text, strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
		} else if whole && !slices.Contains(verbs, verb) {
			return nil, fault.New(fault.Invalid, "no event has the type %.60q; give %s alone, or with a dot and one of: %s",
				text, subject, strings.Join(verbs, ", "))
		}
		if !slices.Contains(types, stem) {
			types = append(types, stem)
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
