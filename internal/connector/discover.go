package connector

import (
	"cmp"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

const notAdmitted = "its policy does not admit this machine's name and labels"

// Directory is what a machine is told of connectors. Its JSON is Sprites'.
type Directory struct {
	// Connections admit the machine, and Restricted are its organization's others.
	Connections []Listing `json:"connections"`
	Restricted  []Listing `json:"restricted"`
	// Available are the providers that an admin can connect.
	Available []Listing `json:"available"`
}

// Listing is one item of a Directory.
type Listing struct {
	ID           string   `json:"id,omitempty"`
	Name         string   `json:"name,omitempty"`
	Provider     string   `json:"provider"`
	DisplayName  string   `json:"display_name"`
	Description  string   `json:"description,omitempty"`
	UpstreamHost string   `json:"upstream_host"`
	Categories   []string `json:"categories"`
	Keywords     []string `json:"keywords"`

	GatewayBaseURL string   `json:"gateway_base_url,omitempty"`
	BaseURL        string   `json:"base_api_url,omitempty"`
	UsageSnippet   string   `json:"usage_snippet,omitempty"`
	Scopes         []string `json:"scopes,omitzero"`
	Env            []string `json:"env,omitempty"`
	Placeholder    string   `json:"placeholder,omitempty"`
	Methods        []string `json:"allowed_methods,omitempty"`
	Allowed        []string `json:"allowed_endpoints,omitempty"`
	Blocked        []string `json:"blocked_endpoints,omitempty"`

	AccessReason string `json:"access_reason,omitempty"`

	AuthKind   string `json:"auth_kind,omitempty"`
	Setup      string `json:"setup,omitempty"`
	WebsiteURL string `json:"website_url,omitempty"`

	// These lead an admin to the web console.
	ManageURL        string `json:"manage_url,omitempty"`
	RequestScopesURL string `json:"request_scopes_url,omitempty"`
	SetupURL         string `json:"setup_url,omitempty"`
}

func (p preset) listing() Listing {
	host, _, _ := strings.Cut(strings.TrimPrefix(p.baseURL, "https://"), "/")
	return Listing{
		Provider: p.provider, DisplayName: p.title, UpstreamHost: host,
		Categories: append([]string{}, p.categories...), Keywords: append([]string{}, p.keywords...),
	}
}

// Discover lists the connectors as a machine sees them.
func (s *Service) Discover(m Machine) Directory {
	d := Directory{Connections: []Listing{}, Restricted: []Listing{}, Available: []Listing{}}
	entries := s.entries(m.Org)
	for _, e := range entries {
		p := presetOf(e.Provider)
		l := p.listing()
		if l.ID, l.Name, l.UpstreamHost = e.ID, e.Name, e.places[0].String(); e.Provider == Custom {
			l.DisplayName = e.Name
		}
		switch {
		case !e.Policy.Admits(m):
			l.AccessReason = notAdmitted
		case e.Pending:
			l.AccessReason = "it has not been authorized yet"
		}
		if l.AccessReason != "" {
			d.Restricted = append(d.Restricted, l)
			continue
		}
		l.Description, l.GatewayBaseURL, l.BaseURL = cmp.Or(e.Description, p.description), e.GatewayURL(), e.BaseURL
		l.UsageSnippet, l.Scopes, l.Env, l.Placeholder = "curl "+e.GatewayURL()+p.example, []string{}, e.Env, e.Placeholder()
		l.Methods, l.Allowed, l.Blocked = e.Policy.Methods, e.Policy.Allowed, e.Policy.Blocked
		if e.OAuth != nil {
			l.Scopes = append(l.Scopes, e.OAuth.Scopes...)
		}
		d.Connections = append(d.Connections, l)
	}
	for _, p := range presets {
		l := p.listing()
		l.Description, l.AuthKind, l.WebsiteURL, l.Setup = p.description, "api_key", p.website, "roost connector create "+p.provider+" --prefix "+m.Name
		if p.provider == Custom {
			l.Setup = "roost connector create NAME --base-url URL --prefix " + m.Name
		} else if slices.ContainsFunc(entries, func(e *entry) bool { return e.Provider == p.provider }) {
			continue
		}
		d.Available = append(d.Available, l)
	}
	s.linkToConsole(d, m.Org)
	return d
}

// SetConsole tells the address of the web console, to which listings then lead.
func (s *Service) SetConsole(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.console = address
}

func (s *Service) linkToConsole(d Directory, org string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.console == "" {
		return
	}
	page := s.console + "/" + org + "/connectors"
	for i, l := range d.Connections {
		d.Connections[i].ManageURL, d.Connections[i].RequestScopesURL = page+"/"+l.ID, page+"/"+l.ID
	}
	for i, l := range d.Restricted {
		d.Restricted[i].ManageURL = page + "/" + l.ID
	}
	for i := range d.Available {
		d.Available[i].SetupURL = page
	}
}

// Get returns the connector with this id or name.
func (d Directory) Get(key string) (Listing, error) {
	for _, l := range slices.Concat(d.Connections, d.Restricted) {
		if l.ID == key || strings.EqualFold(l.Name, key) {
			return l, nil
		}
	}
	return Listing{}, fault.New(fault.NotFound, "there is no connector %.80q; run: sprite-env connectors list", key)
}

// Found is the answer to a search. Its JSON is Sprites'.
type Found struct {
	Query string `json:"query"`
	// Match is "connected", "restricted", "available" or "none".
	Match      string    `json:"match"`
	Connector  *Listing  `json:"connector"`
	Candidates []Listing `json:"candidates"`
	NextStep   string    `json:"next_step"`
}

// Find searches names, hosts and keywords, and prefers what the machine can use.
func (d Directory) Find(query string) Found {
	wanted := strings.ToLower(strings.TrimSpace(query))
	if _, rest, isURL := strings.Cut(wanted, "://"); isURL {
		wanted, _, _ = strings.Cut(rest, "/")
	}
	f := Found{
		Query: query, Match: "none", Candidates: []Listing{},
		NextStep: "Ask an admin to run, outside the machine: roost connector create NAME --base-url URL",
	}
	for _, group := range []struct {
		match string
		all   []Listing
		next  func(Listing) string
	}{
		{"connected", d.Connections, func(l Listing) string {
			return "Call " + l.BaseURL + " or " + l.GatewayBaseURL + " with no credential: the server adds it."
		}},
		{"restricted", d.Restricted, func(l Listing) string { return "Ask an admin about connector " + l.Name + ": " + l.AccessReason + "." }},
		{"available", d.Available, func(l Listing) string { return "Ask an admin to run, outside the machine: " + l.Setup }},
	} {
		for _, l := range group.all {
			words := slices.Concat([]string{l.ID, l.Name, l.Provider, l.UpstreamHost}, l.Categories, l.Keywords)
			if wanted == "" || !slices.ContainsFunc(words, func(w string) bool {
				return w == wanted || len(wanted) > 3 && strings.Contains(w, wanted)
			}) {
				continue
			}
			if f.Candidates = append(f.Candidates, l); f.Connector == nil {
				f.Match, f.Connector, f.NextStep = group.match, &l, group.next(l)
			}
		}
	}
	return f
}
