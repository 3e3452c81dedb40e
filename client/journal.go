package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// AuditEntry says who did what.
type AuditEntry struct {
	// ID counts from 1 in each organization.
	ID    int64      `json:"id"`
	Time  time.Time  `json:"time"`
	Org   string     `json:"organization"`
	Actor AuditActor `json:"actor"`
	// Via is the way in, such as "api" or "socket", and Source an IP address.
	Via    string `json:"via,omitempty"`
	Source string `json:"source,omitempty"`
	// Operation is a noun and a verb, such as "machine.create".
	Operation string `json:"operation"`
	Machine   string `json:"machine,omitempty"`
	// Target is what was acted on besides the machine, such as a path or a program.
	Target string `json:"target,omitempty"`
	// Outcome is "ok", "started", "refused" or "failed", and Error the code of the last two.
	Outcome string `json:"outcome"`
	Error   string `json:"error,omitempty"`
	// Request joins a "started" entry to the one that ends it.
	Request string `json:"request,omitempty"`
	// Count is above 1 in an entry that stands for a run of like ones.
	Count  int               `json:"count"`
	Detail map[string]string `json:"detail,omitempty"`
}

// AuditActor is who acted. It is zero for a stranger.
type AuditActor struct {
	UserID  string `json:"user_id,omitempty"`
	Email   string `json:"email,omitempty"`
	Token   string `json:"token,omitempty"`
	TokenID string `json:"token_id,omitempty"`
	// Machine is set if a machine acted, from inside.
	Machine  string `json:"machine,omitempty"`
	Operator bool   `json:"operator,omitempty"`
}

// AuditOptions selects audit entries. A zero field selects all.
type AuditOptions struct {
	Machine string
	// User is an email address or an id, and Token a name or an id.
	User, Token string
	// Operation is one, or a first word such as "file".
	Operation, Outcome string
	// Since is inclusive, and Until is not.
	Since, Until time.Time
	// Before is the Next of the page before.
	Before int64
	// Limit is 100 if zero, and at most 1,000.
	Limit int
	// Via is the way in, such as "ssh" or "console".
	Via string
	// After leaves out the entries up to this id.
	After int64
}

// AuditPage is some audit entries, newest first.
type AuditPage struct {
	Entries []AuditEntry `json:"entries"`
	// Next is 0 on the last page.
	Next int64 `json:"next_before,omitempty"`
	// Warning says that the page is empty because there is no such operation or way in.
	Warning string `json:"warning,omitempty"`
}

// Audit returns a page of the organization's audit log.
func (c *Client) Audit(ctx context.Context, options AuditOptions) (AuditPage, error) {
	query := url.Values{}
	for key, value := range map[string]string{
		"machine": options.Machine, "user": options.User, "token": options.Token, "operation": options.Operation, "outcome": options.Outcome,
		"via": options.Via,
	} {
		if value != "" {
			query.Set(key, value)
		}
	}
	for key, value := range map[string]time.Time{"since": options.Since, "until": options.Until} {
		if !value.IsZero() {
			query.Set(key, value.Format(time.RFC3339Nano))
		}
	}
	for key, value := range map[string]int64{"before": options.Before, "after": options.After, "limit": int64(options.Limit)} {
		if value != 0 {
			query.Set(key, strconv.FormatInt(value, 10))
		}
	}
	page, err := fetch[AuditPage](ctx, c, request{method: http.MethodGet, path: "/v1/audit", query: query})
	for _, e := range page.Entries {
		if options.After > 0 && e.ID <= options.After || options.Via != "" && !strings.EqualFold(e.Via, options.Via) {
			return AuditPage{}, errors.New(`this server is too old for the audit log's filters "via" and "after"; upgrade it, or leave them out`)
		}
	}
	return page, err
}

// Metrics returns the server's figures in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) (string, error) {
	body, err := c.open(ctx, request{method: http.MethodGet, path: "/metrics"})
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return string(text), err
}
