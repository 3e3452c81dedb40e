package console

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // browsers name zones that a host may not have

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/console/ui"
	"github.com/roostvm/roost/internal/journal"
)

// betweenDays is the period that has fields of its own.
const betweenDays = "days"

var (
	auditPeriods = []ui.Option{
		{Text: "Any time"}, {Value: "1h", Text: "Last hour"}, {Value: "24h", Text: "Last 24 hours"}, {Value: "168h", Text: "Last 7 days"},
		{Value: "720h", Text: "Last 30 days"}, {Value: betweenDays, Text: "Between days"},
	}
	auditOutcomes = []ui.Option{
		{Text: "Any"}, {Value: "ok", Text: "OK"}, {Value: "started", Text: "Started"}, {Value: "refused", Text: "Refused"}, {Value: "failed", Text: "Failed"},
	}
	toneByOutcome = map[string]string{"ok": "good", "started": "info", "refused": "warn", "failed": "bad"}
	titleByWay    = map[string]string{
		journal.ViaAPI: "API", journal.ViaSSH: "SSH", journal.ViaMCP: "MCP", journal.ViaConsole: "Console",
		journal.ViaSocket: "Inside", journal.ViaURL: "URL", journal.ViaConnector: "Connector", journal.ViaOAuth: "OAuth",
		journal.ViaE2B: "E2B",
	}
)

func (c *console) auditRoutes() []route {
	return []route{{"GET /audit", showAudit}, {"GET /audit/{id}", showAuditEntry}}
}

func wayTitle(via string) string { return cmp.Or(titleByWay[via], via) }

func auditWays() []ui.Option {
	ways := []ui.Option{{Text: "Any"}}
	for _, via := range journal.Ways() {
		ways = append(ways, ui.Option{Value: via, Text: wayTitle(via)})
	}
	return ways
}

func outcomeTitle(outcome string) string {
	if outcome == "ok" {
		return "OK"
	}
	return ui.Sentence(outcome)
}

// auditView is a page of the log, and the filters as they were typed.
type auditView struct {
	auditFinds
	form *form
	// mistake is what is wrong with the filters.
	mistake string
	// machines says which of those on the page still exist.
	machines map[string]bool
}

var auditFilters = []string{"user", "token", "machine", "operation", "outcome", "via", "period", "from", "to", "zone"}

// path leads to the same search, below an entry or with 0 from the latest.
func (v auditView) path(r request, before int64) string {
	var pairs []string
	for _, name := range auditFilters {
		pairs = append(pairs, name, v.form.text(name))
	}
	if before != 0 {
		pairs = append(pairs, "before", strconv.FormatInt(before, 10))
	}
	return withQuery(r.path("audit"), pairs...)
}

func (v auditView) filtered(r request) bool { return v.path(r, 0) != r.path("audit") }

func readAuditOptions(f *form, now time.Time) client.AuditOptions {
	o := client.AuditOptions{
		User: f.text("user"), Token: f.text("token"), Machine: f.text("machine"),
		Operation: f.text("operation"), Outcome: f.text("outcome"), Via: f.text("via"),
	}
	var err error
	if o.Before, err = strconv.ParseInt(cmp.Or(f.text("before"), "0"), 10, 64); err != nil || o.Before < 0 {
		f.fail("the address names no entry; apply the filters again")
	}
	switch f.text("period") {
	case "":
	case betweenDays:
		o.Since, o.Until = auditDay(f, "from", 0), auditDay(f, "to", 1)
		if !o.Until.IsZero() && !o.Until.After(o.Since) {
			f.fail("the first day must not come after the last")
		}
	default:
		o.Since = now.Add(-f.duration("period", "the period"))
	}
	return o
}

// auditDay returns when a field's day, or one that many later, begins in the browser's zone.
func auditDay(f *form, name string, later int) time.Time {
	if f.text(name) == "" {
		return time.Time{}
	}
	zone, err := time.LoadLocation(f.text("zone"))
	if err != nil {
		f.fail("the server does not know the time zone %.60q; choose another period", f.text("zone"))
		return time.Time{}
	}
	day, err := time.ParseInLocation(time.DateOnly, f.text(name), zone)
	if err != nil {
		f.fail("a day is written like 2026-01-31, not %.40q", f.text(name))
	}
	return day.AddDate(0, 0, later)
}

func showAudit(w http.ResponseWriter, r request) error {
	v := auditView{form: r.form()}
	options := readAuditOptions(v.form, time.Now())
	err := v.form.err
	if err == nil {
		v.auditFinds, err = searchAudit(r.Context(), r.api.Audit, options)
	}
	if err == nil {
		v.machines, err = r.machinesOf(v.entries...)
	}
	if err == nil {
		return show(w, r, auditPage(r, v))
	}
	if errors.Is(err, client.ErrInvalid) || fault.KindOf(err) == fault.Invalid { // which is shown under the filters
		v.mistake = r.explain(err).message
		return showAs(w, r, http.StatusBadRequest, auditPage(r, v))
	}
	return err
}

// machinesOf says which of the entries' machines the visitor can still see.
func (r request) machinesOf(entries ...client.AuditEntry) (map[string]bool, error) {
	exists := map[string]bool{}
	for _, e := range entries {
		if _, asked := exists[e.Machine]; asked || e.Machine == "" || !r.may(auth.Read) {
			continue
		}
		// A name comes before all the longer ones that start with it.
		page, err := r.api.ListMachinePage(r.Context(), client.MachinePageOptions{Prefix: e.Machine, Limit: 1})
		if err != nil {
			return nil, err
		}
		exists[e.Machine] = len(page.Machines) > 0 && page.Machines[0].Name == e.Machine
	}
	return exists, nil
}

func showAuditEntry(w http.ResponseWriter, r request) error {
	missing := fault.New(fault.NotFound, "the log has no such entry, or no longer keeps it")
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 63)
	if err != nil || id < 1 {
		return missing
	}
	found, err := r.api.Audit(r.Context(), client.AuditOptions{After: id - 1, Before: id + 1})
	if err != nil {
		return err
	} else if len(found.Entries) == 0 {
		return missing
	}
	machines, err := r.machinesOf(found.Entries[0])
	if err != nil {
		return err
	}
	return show(w, r, auditEntrySheet(r, found.Entries[0], machines))
}

// actorOf says who acted and, where that is a person or a machine, with which token.
func actorOf(a client.AuditActor) (who, with string) {
	switch {
	case a.Machine != "":
		return "machine " + a.Machine, legible(a.Token)
	case a.Email != "":
		return legible(a.Email), legible(a.Token)
	}
	return cmp.Or(legible(a.Token), "Unknown"), ""
}

// targetOf prefers the name of a token or a key to its id.
func targetOf(e client.AuditEntry) string {
	if e.Operation == "token.create" || strings.HasPrefix(e.Operation, "ssh_key.") {
		return legible(cmp.Or(e.Detail["name"], e.Target))
	}
	return legible(e.Target)
}
