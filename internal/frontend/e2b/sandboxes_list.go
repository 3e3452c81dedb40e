package e2b

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/sandbox"
)

// The states of a sandbox.
const (
	stateRunning = "running"
	statePaused  = "paused"
)

func stateOf(s sandbox.Sandbox) string {
	if s.Paused() {
		return statePaused
	}
	return stateRunning
}

type listedSandbox struct {
	SandboxID    string            `json:"sandboxID"`
	TemplateID   string            `json:"templateID"`
	Alias        string            `json:"alias,omitempty"`
	ClientID     string            `json:"clientID"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	CPUCount     int               `json:"cpuCount"`
	MemoryMB     int64             `json:"memoryMB"`
	DiskSizeMB   int64             `json:"diskSizeMB"`
	State        string            `json:"state"`
	EnvdVersion  string            `json:"envdVersion"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	VolumeMounts []volumeMount     `json:"volumeMounts"`
}

func (a *api) toListed(s sandbox.Sandbox) listedSandbox {
	return listedSandbox{
		SandboxID: s.SandboxID(), TemplateID: s.Sandbox.Template, Alias: s.Sandbox.Alias, ClientID: clientID,
		StartedAt: s.Created, EndAt: s.Sandbox.Deadline, CPUCount: s.CPUs, MemoryMB: s.MemoryBytes >> 20, DiskSizeMB: s.DiskBytes >> 20,
		State: stateOf(s), EnvdVersion: envdVersion, Metadata: s.Sandbox.Metadata, VolumeMounts: a.mountsOf(s),
	}
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

type sandboxDetail struct {
	listedSandbox
	networkDetail
	EnvdToken string    `json:"envdAccessToken,omitempty"`
	Domain    string    `json:"domain"`
	Lifecycle lifecycle `json:"lifecycle"`
}

func (a *api) getSandbox(w http.ResponseWriter, r request) (err error) {
	s := r.sandbox
	detail := sandboxDetail{listedSandbox: a.toListed(s), Domain: a.Domain, Lifecycle: lifecycle{"kill", s.Sandbox.AutoResume}}
	if s.Sandbox.PausesAtDeadline() {
		detail.Lifecycle.OnTimeout = "pause"
	}
	if detail.networkDetail, err = a.networkOf(r, s); err != nil {
		return err
	}
	if r.principal.May(auth.Exec) {
		if detail.EnvdToken, err = a.Sandboxes.Token(sandbox.EnvdToken, s, r.principal); err != nil {
			return err
		}
	}
	jsonapi.Write(w, http.StatusOK, detail)
	return nil
}

// filter selects sandboxes. A zero field selects all.
type filter struct {
	metadata     [][2]string
	states       []string
	templates    []string
	startedAfter time.Time
}

func parseFilter(p *jsonapi.Params) filter {
	f := filter{metadata: parseMetadata(p)}
	for _, state := range p.List("state") {
		if state != stateRunning && state != statePaused {
			p.Fail("a state is %s or %s, not %.50q", stateRunning, statePaused, state)
		}
		f.states = append(f.states, state)
	}
	if text := p.Get("startedAfter"); text != "" {
		var err error
		if f.startedAfter, err = time.Parse(time.RFC3339, text); err != nil {
			p.Fail("startedAfter must be a time such as 2026-01-02T15:04:05Z, not %.50q", text)
		}
	}
	return f
}

// parseMetadata reads the pairs of the filter. The SDKs escape each key and value, make a
// query string of those, and send that as a parameter.
func parseMetadata(p *jsonapi.Params) (pairs [][2]string) {
	for pair := range strings.FieldsFuncSeq(p.Get("metadata"), func(r rune) bool { return r == '&' }) {
		key, value, ok := strings.Cut(pair, "=")
		key, keyOK := unescapeTwice(key)
		value, valueOK := unescapeTwice(value)
		if !ok || !keyOK || !valueOK {
			p.Fail("metadata must be like key=value&other=value, with each key and value percent-encoded")
		}
		pairs = append(pairs, [2]string{key, value})
	}
	return pairs
}

func unescapeTwice(text string) (string, bool) {
	text, err := url.QueryUnescape(text)
	if err == nil {
		text, err = url.PathUnescape(text) // here a plus is a plus
	}
	return text, err == nil
}

func (f filter) matches(s sandbox.Sandbox) bool {
	for _, pair := range f.metadata {
		if value, ok := s.Sandbox.Metadata[pair[0]]; !ok || value != pair[1] {
			return false
		}
	}
	return (len(f.states) == 0 || slices.Contains(f.states, stateOf(s))) && !s.Created.Before(f.startedAfter) &&
		(len(f.templates) == 0 || slices.ContainsFunc(f.templates, func(name string) bool {
			return name == s.Sandbox.Template || name == s.Sandbox.Alias || name == s.Image
		}))
}

// namesOfTemplate adds the id of what a create would find under a name, be that a
// snapshot's id or a name with a tag. A template that has been deleted has only the name.
func (a *api) namesOfTemplate(r request, name string) ([]string, error) {
	if name == "" {
		return nil, nil
	}
	found, err := a.Templates.Resolve(r.Context(), r.principal, name)
	switch {
	case err == nil:
		return []string{name, found.ID}, nil
	case fault.KindOf(err) == fault.Internal:
		return nil, err
	}
	return []string{name}, nil
}

func (a *api) listSandboxes(w http.ResponseWriter, r request) (err error) {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	newestFirst := p.Choice("order", "desc", "asc") == "desc"
	f := parseFilter(p)
	if f.templates, err = a.namesOfTemplate(r, p.Get("template")); err != nil {
		return err
	}
	limit, last := parsePage(p)
	list, err := a.Sandboxes.List(r.Context(), r.principal, sandbox.ListOptions{NewestFirst: newestFirst, After: last, Limit: limit + 1, Wants: f.matches})
	if err != nil {
		return err
	}
	list = page(w, p, list, newestFirst, sandbox.Sandbox.Place)
	if p.Err == nil {
		jsonapi.Write(w, http.StatusOK, jsonapi.Convert(list, a.toListed))
	}
	return p.Err
}

// listRunning is the older route, which has no pages.
func (a *api) listRunning(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	f := filter{metadata: parseMetadata(p), states: []string{stateRunning}}
	if p.Err != nil {
		return p.Err
	}
	list, err := a.Sandboxes.List(r.Context(), r.principal, sandbox.ListOptions{NewestFirst: true, Wants: f.matches})
	if err == nil {
		jsonapi.Write(w, http.StatusOK, jsonapi.Convert(list, a.toListed))
	}
	return err
}
