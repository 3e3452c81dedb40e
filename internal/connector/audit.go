package connector

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/journal"
)

// audit records a use. The journal bounds how many a machine leaves.
func (g *guest) audit(e journal.Entry) {
	name := g.self().Name
	e.Org, e.Actor, e.Machine, e.Via, e.Operation = g.org, journal.Actor{Machine: name}, name, journal.ViaConnector, "connector.use"
	g.cfg.Journal.Audit(e)
}

// entryFor leaves out the query, and the path of a request that is no connector's,
// where the guest may have secrets of its own.
func (s *session) entryFor(r *http.Request, e *entry, status int) journal.Entry {
	entry := journal.Entry{Detail: journal.Detail{"method": r.Method, "host": address{s.Host, s.Port}.String()}}
	if s.Port == httpPort {
		entry.Detail["host"] = s.Host
	}
	if e != nil {
		entry.Target, entry.Detail["path"] = e.Name, r.URL.EscapedPath()
	}
	if status != 0 {
		entry.Detail["status"] = strconv.Itoa(status)
	}
	return entry
}

// record audits a request, which was refused if there is a code.
func (s *session) record(r *http.Request, e *entry, code string, status int) {
	entry := s.entryFor(r, e, status)
	if code != "" {
		entry.Outcome, entry.Error = journal.Refused, code
	}
	s.audit(entry)
}

// recordUse audits a request that has had its answer.
func (s *session) recordUse(r *http.Request, t trip, status int) {
	entry := s.entryFor(r, t.connector(), status)
	if t.added != nil && len(t.added.secrets) > 0 {
		entry.Detail["secrets"] = strings.Join(t.added.secrets, ", ")
	}
	s.audit(entry)
}

func (s *session) recordFailure(r *http.Request, e *entry, code string) {
	entry := s.entryFor(r, e, 0)
	entry.Outcome, entry.Error = journal.Failed, code
	s.audit(entry)
}

func (s *session) refuse(w http.ResponseWriter, r *http.Request, e *entry, status int, code, message string) {
	s.record(r, e, code, status)
	answerError(w, r, status, code, message)
}

func (s *session) refuseFor(w http.ResponseWriter, r *http.Request, e *entry, why *refusal) {
	s.refuse(w, r, e, http.StatusForbidden, why.code, "connector "+e.Name+" refuses this request: "+why.reason)
}

// answerError answers as the API does, or in the plain text that git shows its user.
func answerError(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	if message = "roost: " + message; isGit(r.URL.Path) {
		http.Error(w, message, status)
		return
	}
	answerJSON(w, status, struct {
		Error   string `json:"error"`
		Message string `json:"message"`
	}{code, message})
}

func answerJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // fails only if the guest has left
}
