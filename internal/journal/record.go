package journal

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// Bounds on a record. What is longer loses its middle, so that padding does not hide
// the end of a path.
const (
	maxName    = 256
	maxText    = 2048
	maxDetails = 16
)

// Outcome says how an operation ended.
type Outcome string

// The outcomes.
const (
	OK Outcome = "ok"
	// Started is of a stream. If it then fails, a second entry with its Request says so.
	Started Outcome = "started"
	// Refused is for want of a right, or over a limit.
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
)

// The ways in. Ways lists them.
const (
	ViaAPI     = "api"
	ViaSocket  = "socket"
	ViaURL     = "url"
	ViaSSH     = "ssh"
	ViaMCP     = "mcp"
	ViaConsole = "console"
	// ViaE2B is of E2B's API, and of what its SDKs send to a sandbox.
	ViaE2B = "e2b"
	// ViaOAuth is of what a client does at the OAuth endpoints.
	ViaOAuth = "oauth"
	// ViaConnector has the name of a connector that exists as its Target, or none.
	ViaConnector = "connector"
)

// Detail is what else is known, by short lower-case names. It must hold no secret.
type Detail map[string]string

// Actor is who acted. It is zero for a stranger.
type Actor struct {
	UserID string `json:"user_id,omitempty"`
	Email  string `json:"email,omitempty"`
	// Token is the token's name.
	Token   string `json:"token,omitempty"`
	TokenID string `json:"token_id,omitempty"`
	// Machine is set if a machine acted, from inside.
	Machine  string `json:"machine,omitempty"`
	Operator bool   `json:"operator,omitempty"`
}

// Entry is a line of the audit log. Its JSON is the API's.
type Entry struct {
	// ID is given by the journal, and counts from 1 in each organization.
	ID int64 `json:"id"`
	// Time is now, if zero.
	Time time.Time `json:"time"`
	// Org is the default organization, if empty.
	Org   string `json:"organization"`
	Actor Actor  `json:"actor"`
	Via   string `json:"via,omitempty"`
	// Source is the IP address that the request came from.
	Source string `json:"source,omitempty"`
	// Operation is a noun and a verb, such as machine.create, and is the same in
	// every front end.
	Operation string `json:"operation"`
	Machine   string `json:"machine,omitempty"`
	// Target is what was acted on, besides the machine: a path, a token, a member.
	Target string `json:"target,omitempty"`
	// Outcome is OK, if empty.
	Outcome Outcome `json:"outcome"`
	// Error is a code such as not_found, and never a message, which may quote a secret.
	Error string `json:"error,omitempty"`
	// Request joins the entries of one request.
	Request string `json:"request,omitempty"`
	// Count is above 1 in an entry that stands for a run of like ones, and is their last.
	Count  int    `json:"count"`
	Detail Detail `json:"detail,omitempty"`
}

// Event is something that happened in an organization. Its JSON is the API's and
// the webhooks'.
type Event struct {
	// ID is given by the journal, and counts from 1 in each organization.
	ID int64 `json:"id"`
	// Time is now, if zero.
	Time time.Time `json:"time"`
	Org  string    `json:"organization"`
	// Type is a noun and what became of it, such as machine.created.
	Type      string `json:"type"`
	Machine   string `json:"machine,omitempty"`
	MachineID string `json:"machine_id,omitempty"`
	// Labels are the machine's. A token that is limited by label sees only the events
	// that have them.
	Labels  []string `json:"labels,omitempty"`
	Message string   `json:"message"`
	Detail  Detail   `json:"detail,omitempty"`
}

func (e Entry) bounded() Entry {
	e.Time, e.Org = stamp(e.Time), cmp.Or(e.Org, store.DefaultOrg)
	e.Outcome, e.Count = cmp.Or(e.Outcome, OK), max(e.Count, 1)
	for _, s := range []*string{
		&e.Org, &e.Actor.UserID, &e.Actor.Email, &e.Actor.Token, &e.Actor.TokenID, &e.Actor.Machine,
		&e.Via, &e.Source, &e.Operation, &e.Machine, &e.Error, &e.Request,
	} {
		*s = clip(*s, maxName)
	}
	e.Target, e.Detail = clip(e.Target, maxText), e.Detail.bounded()
	return e
}

func (e Event) bounded() Event {
	e.Time, e.Org = stamp(e.Time), cmp.Or(e.Org, store.DefaultOrg)
	e.Type, e.Machine, e.Message = clip(e.Type, maxName), clip(e.Machine, maxName), clip(e.Message, maxText)
	e.Labels, e.Detail = slices.Clone(e.Labels), e.Detail.bounded()
	return e
}

// bounded returns a copy without the empty values.
func (d Detail) bounded() Detail {
	if len(d) == 0 {
		return nil
	}
	kept := Detail{}
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if d[key] != "" && len(kept) < maxDetails {
			kept[clip(key, maxName)] = clip(d[key], maxText)
		}
	}
	return kept
}

func stamp(t time.Time) time.Time {
	if t.IsZero() {
		return time.Now()
	}
	return t
}

// token matches one of roost's own, which a user may give in place of a name or an id.
var token = regexp.MustCompile(`(/roost/[a-z2-7]+/)[a-z2-7]{26}`)

// e2bKey matches one in the form that E2B's SDKs take.
var e2bKey = regexp.MustCompile(`e2b_[0-9a-f]{40,}`)

// clip returns text that any database takes, that holds no token, and that shares no
// memory with a longer string.
func clip(s string, limit int) string {
	if strings.Contains(s, "/roost/") {
		s = token.ReplaceAllString(s, "$1…")
	}
	if strings.Contains(s, "e2b_") {
		s = e2bKey.ReplaceAllString(s, "e2b_…")
	}
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit/2], "") + "…" + strings.ToValidUTF8(s[len(s)-limit/2:], "")
	}
	return strings.Clone(strings.ReplaceAll(strings.ToValidUTF8(s, "\ufffd"), "\x00", "\ufffd"))
}

func (e Entry) attrs() []any {
	return []any{
		"org", e.Org, "user", e.Actor.Email, "token", e.Actor.Token, "source", e.Source,
		"operation", e.Operation, "machine", e.Machine, "target", e.Target, "outcome", e.Outcome, "count", e.Count,
	}
}

func (e Event) attrs() []any {
	return []any{"org", e.Org, "type", e.Type, "machine", e.Machine, "message", e.Message}
}

func (e Entry) row(id int64) store.InsertAuditEntryParams {
	return store.InsertAuditEntryParams{
		Org: e.Org, ID: id, CreatedAt: e.Time.UnixMilli(), UserID: e.Actor.UserID, Email: e.Actor.Email,
		TokenID: e.Actor.TokenID, TokenName: e.Actor.Token, ActorMachine: e.Actor.Machine, ByOperator: e.Actor.Operator,
		Via: e.Via, Source: e.Source, Operation: e.Operation, Machine: e.Machine, Target: e.Target,
		Outcome: string(e.Outcome), ErrorCode: e.Error, Request: e.Request, Repeats: int64(e.Count), Detail: encode(e.Detail),
	}
}

func entryOf(row store.AuditEntry) Entry {
	return Entry{
		ID: row.ID, Time: time.UnixMilli(row.CreatedAt).UTC(), Org: row.Org,
		Actor: Actor{
			UserID: row.UserID, Email: row.Email, Token: row.TokenName, TokenID: row.TokenID,
			Machine: row.ActorMachine, Operator: row.ByOperator,
		},
		Via: row.Via, Source: row.Source, Operation: row.Operation, Machine: row.Machine, Target: row.Target,
		Outcome: Outcome(row.Outcome), Error: row.ErrorCode, Request: row.Request, Count: int(row.Repeats),
		Detail: decode[Detail](row.Detail),
	}
}

func (e Event) row(id int64) store.InsertJournalEventParams {
	return store.InsertJournalEventParams{
		Org: e.Org, ID: id, CreatedAt: e.Time.UnixMilli(), Type: e.Type, Machine: e.Machine, MachineID: e.MachineID,
		Labels: encode(e.Labels), Message: e.Message, Detail: encode(e.Detail),
	}
}

func eventOf(row store.JournalEvent) Event {
	return Event{
		ID: row.ID, Time: time.UnixMilli(row.CreatedAt).UTC(), Org: row.Org, Type: row.Type, Machine: row.Machine,
		MachineID: row.MachineID, Labels: decode[[]string](row.Labels), Message: row.Message, Detail: decode[Detail](row.Detail),
	}
}

// encode cannot fail, and only it writes the columns that decode reads.
func encode[T Detail | []string](value T) string {
	if len(value) == 0 {
		return ""
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func decode[T Detail | []string](text string) (value T) {
	_ = json.Unmarshal([]byte(text), &value)
	return value
}
