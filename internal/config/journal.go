package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Journal is the settings of the audit log and the events.
type Journal struct {
	// Zero means for ever.
	AuditRetention, EventRetention time.Duration
	// Arguments has commands audited with their arguments.
	Arguments bool
}

func addJournalFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("duration", "90d", parseRetention), "audit-retention", "how long audit entries are kept, such as 90d; 0 for ever")
	flags.Var(newValue("duration", "30d", parseRetention), "event-retention", "how long events are kept, such as 30d; 0 for ever")
	flags.Var(newValue("part", "program", oneOf("program", "arguments")), "audit-commands",
		"what the audit log keeps of a command: program, or arguments too, which may hold secrets")
}

func journalOf(all *pflag.FlagSet) Journal {
	return Journal{
		AuditRetention: parsed[time.Duration](all, "audit-retention"),
		EventRetention: parsed[time.Duration](all, "event-retention"),
		Arguments:      parsed[string](all, "audit-commands") == "arguments",
	}
}

// parseRetention takes only days and hours. Someone who wrote 6m for months would
// otherwise lose the log.
func parseRetention(text string) (time.Duration, error) {
	plain := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if plain == "0" {
		return 0, nil
	}
	for suffix, unit := range map[string]time.Duration{"d": 24 * time.Hour, "day": 24 * time.Hour, "days": 24 * time.Hour, "h": time.Hour} {
		if number, ok := strings.CutSuffix(plain, suffix); ok {
			if n, err := strconv.ParseUint(number, 10, 16); err == nil {
				return time.Duration(n) * unit, nil
			}
		}
	}
	return 0, fmt.Errorf("%q is not a whole number of days or hours; write it like 90d or 12h, or 0 for ever", text)
}
