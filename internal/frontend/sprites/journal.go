package sprites

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/metrics"
	"github.com/roostvm/roost/internal/webhook"
)

const auditPageSize = 100

// JournalConfig is what the journal routes serve.
type JournalConfig struct {
	Records  *journal.Journal
	Webhooks *webhook.Service
	Metrics  *metrics.Metrics
	// Arguments has commands audited with their arguments.
	Arguments bool
	// Stopping ends the streams of events, which would hold up the server's shutdown.
	Stopping <-chan struct{}
}

func (a *api) journalRoutes() []route {
	const webhooks = "/v1/webhooks"
	return []route{
		{http.MethodGet, "/v1/audit", auth.Audit, a.listAudit},
		{http.MethodGet, "/v1/events", auth.Read, a.streamEvents},
		{http.MethodPost, webhooks, auth.Admin, a.createWebhook},
		{http.MethodGet, webhooks, auth.Admin, a.listWebhooks},
		{http.MethodDelete, webhooks + "/{webhook}", auth.Admin, a.deleteWebhook},
		{http.MethodPost, webhooks + "/{webhook}/test", auth.Admin, a.testWebhook},
		{http.MethodGet, "/metrics", auth.Metrics, a.serveMetrics},
	}
}

func (a *api) listAudit(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	filter := journal.Filter{
		Machine: p.Get("machine"), User: p.Get("user"), Token: p.Get("token"),
		Operation: p.Get("operation"), Outcome: journal.Outcome(p.Get("outcome")), Via: p.Get("via"),
		Since: auditTime(p, "since"), Until: auditTime(p, "until"), After: p.Count("after", math.MaxInt64),
		Before: p.Count("before", math.MaxInt64), Limit: int(cmp.Or(p.Count("limit", journal.MaxPage), auditPageSize)),
	}
	if p.Err != nil {
		return p.Err
	}
	entries, more, err := a.Journal.Records.Entries(r.Context(), r.principal.Org, filter)
	if err != nil {
		return err
	}
	page := struct {
		Entries []journal.Entry `json:"entries"`
		Next    int64           `json:"next_before,omitempty"`
		Warning string          `json:"warning,omitempty"`
	}{Entries: entries}
	if len(entries) == 0 { // a program may ask for an operation that a later version will have
		if err := a.Journal.Records.CheckWords(r.Context(), r.principal.Org, filter); fault.KindOf(err) == fault.Invalid {
			page.Warning = err.Error()
		} else if err != nil {
			return err
		}
	}
	if more {
		page.Next = entries[len(entries)-1].ID
	}
	jsonapi.Write(w, http.StatusOK, page)
	return nil
}

func auditTime(p *jsonapi.Params, name string) time.Time {
	t, err := time.Parse(time.RFC3339, p.Get(name))
	if err != nil && p.Get(name) != "" {
		p.Fail("%s must be a time such as 2026-01-31T09:00:00Z, not %.50q", name, p.Get(name))
	}
	return t
}

func (a *api) createWebhook(w http.ResponseWriter, r request) error {
	var body struct {
		Name  string   `json:"name"`
		URL   string   `json:"url"`
		Types []string `json:"types"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	info, err := a.Journal.Webhooks.Create(r.Context(), r.principal.Org, webhook.Options{
		Name: body.Name, URL: body.URL, Types: body.Types, ByOperator: r.principal.May(auth.Operate),
	})
	if err != nil {
		return err
	}
	r.about(info.Name) // only now, since it might have been the URL by mistake
	r.note("origin", info.Origin)
	w.Header().Set("Cache-Control", "no-store")
	jsonapi.Write(w, http.StatusCreated, info)
	return nil
}

func (a *api) listWebhooks(w http.ResponseWriter, r request) error {
	infos, err := a.Journal.Webhooks.List(r.Context(), r.principal.Org)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Webhooks []webhook.Info `json:"webhooks"`
	}{infos})
	return nil
}

func (a *api) deleteWebhook(w http.ResponseWriter, r request) error {
	if err := a.Journal.Webhooks.Delete(r.Context(), r.principal.Org, r.PathValue("webhook")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) testWebhook(w http.ResponseWriter, r request) error {
	attempt, err := a.Journal.Webhooks.Test(r.Context(), r.principal.Org, r.PathValue("webhook"))
	if err != nil {
		return err
	}
	r.note("error", attempt.Error)
	jsonapi.Write(w, http.StatusOK, attempt)
	return nil
}

func (a *api) serveMetrics(w http.ResponseWriter, r request) error {
	a.Journal.Metrics.ServeHTTP(w, r.Request)
	return nil
}
