package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func auditCommand() *cobra.Command {
	var options client.AuditOptions
	var asCSV bool
	var since, until string
	cmd := withJSON(&cobra.Command{
		Use:   "audit",
		Short: "Show who did what, newest first",
		Example: `  roost audit
  roost audit --machine web --operation command --since 24h
  roost audit --user dev@example.com --outcome refused
  roost audit --via mcp
  roost audit --since 2026-01-01 --until 2026-01-31 --limit 0 --csv > january.csv`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if wantsJSON(cmd) && asCSV {
				return usagef("--json and --csv do not go together")
			} else if options.Limit < 0 {
				return usagef("--limit is a number of entries, or 0 for all")
			}
			if options.Since, _, err = parseSpan("--since", since, time.Now(), time.Local); err != nil {
				return err
			}
			if _, options.Until, err = parseSpan("--until", until, time.Now(), time.Local); err != nil {
				return err
			}
			entries, next, err := readAudit(cmd, options)
			if err != nil {
				return err
			}
			if asCSV {
				err = writeCSV(cmd.OutOrStdout(), auditRecords(entries))
			} else {
				err = showList(cmd, entries, "No entries.", []string{"TIME", "WHO", "SOURCE", "OPERATION", "MACHINE", "TARGET", "OUTCOME", "DETAIL"}, auditRow)
			}
			if err == nil && next != 0 {
				notef(cmd, "There are older entries; add --before %d for the next page, or --limit 0 for all.", next)
			}
			return err
		},
	})
	flags := cmd.Flags()
	flags.StringVar(&options.Machine, "machine", "", "only what was done to or by this machine")
	flags.StringVar(&options.User, "user", "", "only this user, by email address")
	flags.StringVar(&options.Token, "by-token", "", "only this token, by name or id")
	flags.StringVar(&options.Operation, "operation", "", "only this operation, or those with this first word")
	flags.StringVar(&options.Outcome, "outcome", "", "only ok, started, refused or failed")
	flags.StringVar(&options.Via, "via", "", "only this `way` in: api, e2b, ssh, mcp, console, socket, url, connector or oauth")
	flags.StringVar(&since, "since", "", "the first day, a time, or how long ago, such as 2026-01-31, 2026-01-31T09:00:00Z or 7d")
	flags.StringVar(&until, "until", "", "the last day, a time, or how long ago")
	flags.Int64Var(&options.Before, "before", 0, "only entries with a lower id")
	flags.Int64Var(&options.After, "after", 0, "only entries with a higher id")
	flags.IntVar(&options.Limit, "limit", 50, "how many entries; 0 for all")
	flags.BoolVar(&asCSV, "csv", false, "print the result as CSV")
	return cmd
}

// readAudit reads as many pages as it takes. next is 0 if nothing is left.
func readAudit(cmd *cobra.Command, options client.AuditOptions) (_ []client.AuditEntry, next int64, _ error) {
	const largestPage = 1000
	c, err := connect(cmd)
	if err != nil {
		return nil, 0, err
	}
	entries, wanted := []client.AuditEntry{}, options.Limit
	for {
		if options.Limit = largestPage; wanted > 0 {
			options.Limit = min(largestPage, wanted-len(entries))
		}
		page, err := c.Audit(cmd.Context(), options)
		if page.Warning != "" {
			notef(cmd, "Warning: %s", page.Warning)
		}
		if entries, options.Before = append(entries, page.Entries...), page.Next; err != nil || page.Next == 0 || len(entries) == wanted {
			return entries, page.Next, err
		}
	}
}

func auditRow(e client.AuditEntry) []string {
	who := cmp.Or(e.Actor.Email, e.Actor.Token, "-")
	if e.Actor.Machine != "" {
		who = "machine " + e.Actor.Machine
	}
	outcome := e.Outcome
	if e.Error != "" {
		outcome += ": " + e.Error
	}
	if e.Count > 1 {
		outcome += fmt.Sprintf(" (%d times)", e.Count)
	}
	var details []string
	for _, key := range slices.Sorted(maps.Keys(e.Detail)) {
		value := e.Detail[key]
		if strings.Contains(plain(value), " ") && !json.Valid([]byte(value)) {
			value = strconv.Quote(value)
		}
		details = append(details, key+"="+value)
	}
	return []string{
		formatTime(e.Time), who, cmp.Or(e.Source, e.Via, "-"), e.Operation, cmp.Or(e.Machine, "-"),
		cmp.Or(abridged(e.Target, 48), "-"), outcome, abridged(strings.Join(details, " "), 120),
	}
}

// abridged keeps one long value from widening a whole table.
func abridged(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width/2]) + "…" + string(runes[len(runes)-width/2+1:])
	}
	return text
}

func auditRecords(entries []client.AuditEntry) [][]string {
	rows := [][]string{{
		"id", "time", "organization", "email", "user_id", "token", "token_id", "actor_machine", "operator", "via", "source",
		"operation", "machine", "target", "outcome", "error", "request", "count", "detail",
	}}
	for _, e := range entries {
		var detail []byte
		if len(e.Detail) > 0 {
			detail, _ = json.Marshal(e.Detail) // strings always encode
		}
		rows = append(rows, []string{
			strconv.FormatInt(e.ID, 10), e.Time.UTC().Format("2006-01-02T15:04:05.000Z"), e.Org,
			e.Actor.Email, e.Actor.UserID, e.Actor.Token, e.Actor.TokenID, e.Actor.Machine, strconv.FormatBool(e.Actor.Operator),
			e.Via, e.Source, e.Operation, e.Machine, e.Target, e.Outcome, e.Error, e.Request, strconv.Itoa(e.Count), string(detail),
		})
	}
	return rows
}
