package sprites

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

// ConnectorConfig is what the connector routes serve.
type ConnectorConfig struct {
	Service *connector.Service
}

func (a *api) connectorRoutes() []route {
	const all, each = "/v1/oauth/connections", "/v1/oauth/connections/{connector}"
	return append(a.connectorOAuthRoutes(),
		route{http.MethodGet, all, auth.Admin, a.listConnectors},
		route{http.MethodPost, all + "/api_key", auth.Admin, a.createConnector},
		route{http.MethodPost, all + "/custom_api", auth.Admin, a.createConnector},
		route{http.MethodPost, all + "/provision", auth.Admin, refuseProvision},
		route{http.MethodGet, each, auth.Admin, a.getConnector},
		route{http.MethodPut, each, auth.Admin, a.updateConnector},
		route{http.MethodPatch, each, auth.Admin, a.updateConnector},
		route{http.MethodDelete, each, auth.Admin, a.deleteConnector},
	)
}

// connection is a connector as Sprites names it.
type connection struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Provider    string `json:"provider"`
	Description string `json:"description"`
	Type        string `json:"connection_type"`
	Status      string `json:"status"`
	BaseURL     string `json:"base_api_url"`
	credentialPlace
	Hosts       []string         `json:"hosts"`
	GatewayURL  string           `json:"gateway_base_url"`
	Env         []string         `json:"env"`
	Placeholder string           `json:"placeholder"`
	Policy      connector.Policy `json:"access_policy"`
	OAuth       *connector.OAuth `json:"oauth,omitempty"`
	Created     time.Time        `json:"created_at"`
	Updated     time.Time        `json:"updated_at"`
}

type credentialPlace struct {
	Method    string `json:"auth_method"`
	Header    string `json:"auth_header_name,omitempty"`
	Prefix    string `json:"auth_header_prefix,omitempty"`
	Parameter string `json:"auth_query_param,omitempty"`
	User      string `json:"auth_username,omitempty"`
}

func (p credentialPlace) auth() (connector.Auth, error) {
	a := connector.Auth{Method: p.Method, Name: cmp.Or(p.Header, p.Parameter, p.User), Prefix: p.Prefix}
	switch {
	case a.Method == "" && p.Parameter != "":
		a.Method = connector.InQuery
	case a.Method == "" && p.User != "":
		a.Method = connector.InBasic
	}
	if p.Method = a.Method; toCredentialPlace(a) != p {
		return a, fault.New(fault.Invalid, "a credential goes to one place; give only the one of auth_header_name, auth_query_param and auth_username that auth_method uses")
	}
	return a, nil
}

func toCredentialPlace(a connector.Auth) credentialPlace {
	p := credentialPlace{Method: a.Method, Prefix: a.Prefix}
	switch a.Method {
	case connector.InQuery:
		p.Parameter = a.Name
	case connector.InBasic:
		p.User = a.Name
	default:
		p.Header = a.Name
	}
	return p
}

func toConnection(c connector.Connector) connection {
	shown := connection{
		ID: c.ID, Name: c.Name, Provider: c.Provider, Description: c.Description, Type: "api_key", Status: "ready", BaseURL: c.BaseURL,
		credentialPlace: toCredentialPlace(c.Auth), Hosts: c.Hosts(), GatewayURL: c.GatewayURL(), Env: orEmpty(c.Env), Placeholder: c.Placeholder(),
		Policy: c.Policy, OAuth: c.OAuth, Created: c.Created, Updated: c.Updated,
	}
	if c.OAuth != nil {
		shown.Type = "oauth"
	}
	if c.Pending {
		shown.Status = "pending"
	}
	return shown
}

func writeConnection(w http.ResponseWriter, status int, c connector.Connector) {
	jsonapi.Write(w, status, struct {
		Connection connection `json:"connection"`
	}{toConnection(c)})
}

// noteConnector says in the audit log what a connector has become.
func (r request) noteConnector(c connector.Connector) {
	policy, _ := json.Marshal(c.Policy) // it holds only strings and flags
	r.about(c.Name)
	r.note("hosts", strings.Join(c.Hosts(), " "))
	r.note("access_policy", string(policy))
}

// accessPolicy refuses a field that it does not know, since a misspelt limit would
// otherwise allow everything.
type accessPolicy connector.Policy

func (p *accessPolicy) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*connector.Policy)(p))
}

// connectorChange holds the fields that an update takes too.
type connectorChange struct {
	APIKey       string        `json:"api_key"`
	AccessToken  string        `json:"access_token"`
	RefreshToken string        `json:"refresh_token"`
	ClientSecret string        `json:"client_secret"`
	Description  *string       `json:"description"`
	Env          *[]string     `json:"env"`
	Policy       *accessPolicy `json:"access_policy"`
}

func (c connectorChange) secrets() connector.Secrets {
	return connector.Secrets{Key: cmp.Or(c.APIKey, c.AccessToken), RefreshToken: c.RefreshToken, ClientSecret: c.ClientSecret}
}

// connectorBasis holds the fields that never change.
type connectorBasis struct {
	Name     string `json:"name"`
	Provider string `json:"provider"`
	BaseURL  string `json:"base_api_url"`
	credentialPlace
	OAuth *connector.OAuth `json:"oauth"`
}

func (a *api) createConnector(w http.ResponseWriter, r request) error {
	var body struct {
		connectorBasis
		connectorChange
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	place, err := body.auth()
	if err != nil {
		return err
	}
	c, err := a.Connectors.Service.Create(r.Context(), r.principal.Org, connector.Options{
		Name: body.Name, Secrets: body.secrets(),
		Settings: connector.Settings{
			Provider: body.Provider, BaseURL: body.BaseURL, Auth: place, OAuth: body.OAuth, Description: *cmp.Or(body.Description, new(string)),
			Env: *cmp.Or(body.Env, new([]string)), Policy: connector.Policy(*cmp.Or(body.Policy, &accessPolicy{})),
		},
	})
	if err != nil {
		return err
	}
	r.noteConnector(c)
	writeConnection(w, http.StatusCreated, c)
	return nil
}

func refuseProvision(http.ResponseWriter, request) error {
	return fault.New(fault.Invalid, "roost has no accounts of its own with providers; bring a key with POST /v1/oauth/connections/api_key")
}

func (a *api) listConnectors(w http.ResponseWriter, r request) error {
	provider := r.URL.Query().Get("provider")
	list := slices.DeleteFunc(a.Connectors.Service.List(r.principal.Org), func(c connector.Connector) bool { return provider != "" && c.Provider != provider })
	jsonapi.Write(w, http.StatusOK, struct {
		Connections []connection `json:"connections"`
	}{jsonapi.Convert(list, toConnection)})
	return nil
}

func (a *api) getConnector(w http.ResponseWriter, r request) error {
	c, err := a.Connectors.Service.Get(r.principal.Org, r.PathValue("connector"))
	if err != nil {
		return err
	}
	writeConnection(w, http.StatusOK, c)
	return nil
}

// alters reports whether any field is set to something else than c has.
func (b connectorBasis) alters(c connector.Connector) bool {
	place := toCredentialPlace(c.Auth)
	given, has := cmp.Or(b.OAuth, &connector.OAuth{}), cmp.Or(c.OAuth, &connector.OAuth{})
	return given.Scopes != nil && !slices.Equal(given.Scopes, has.Scopes) ||
		slices.ContainsFunc([][2]string{
			{b.Name, c.Name}, {b.Provider, c.Provider}, {b.BaseURL, c.BaseURL}, {b.Method, place.Method},
			{b.Header, place.Header}, {b.Prefix, place.Prefix}, {b.Parameter, place.Parameter}, {b.User, place.User},
			{given.ClientID, has.ClientID}, {given.AuthorizeURL, has.AuthorizeURL}, {given.TokenURL, has.TokenURL},
		}, func(pair [2]string) bool { return pair[0] != "" && pair[0] != pair[1] })
}

func (a *api) updateConnector(w http.ResponseWriter, r request) error {
	var body struct {
		connectorBasis
		connectorChange
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	c, err := a.Connectors.Service.Get(r.principal.Org, r.PathValue("connector"))
	if err != nil {
		return err
	}
	if body.alters(c) {
		return fault.New(fault.Invalid, "a connector keeps its name, its host, its OAuth application and the place of its credential, so that a stored secret goes nowhere else; create another")
	}
	c, err = a.Connectors.Service.Update(r.Context(), c.Org, c.ID, connector.Update{
		Description: body.Description, Env: body.Env, Policy: (*connector.Policy)(body.Policy), Secrets: body.secrets(),
	})
	if err != nil {
		return err
	}
	if r.noteConnector(c); body.secrets() != (connector.Secrets{}) {
		r.note("secret", "replaced")
	}
	writeConnection(w, http.StatusOK, c)
	return nil
}

func (a *api) deleteConnector(w http.ResponseWriter, r request) error {
	c, err := a.Connectors.Service.Delete(r.Context(), r.principal.Org, r.PathValue("connector"))
	if err != nil {
		return err
	}
	r.about(c.Name)
	w.WriteHeader(http.StatusNoContent)
	return nil
}
