package sprites

import (
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/jsonapi"
)

// connectorOAuthRoutes spells out each provider, since /v1/oauth/{provider}/authorize
// would conflict with /v1/oauth/connections/{connector}.
func (a *api) connectorOAuthRoutes() (routes []route) {
	for _, provider := range connector.OAuthProviders() {
		routes = append(routes,
			route{http.MethodGet, "/v1/oauth/" + provider + "/authorize", auth.Admin, a.authorizeConnector(provider)},
			route{http.MethodPost, "/v1/oauth/" + provider + "/callback", auth.Admin, a.completeConnector(provider)},
		)
	}
	return routes
}

func splitScopes(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func (a *api) authorizeConnector(provider string) handler {
	return func(w http.ResponseWriter, r request) error {
		p := jsonapi.ParseParams(r.URL.RawQuery)
		if p.Err != nil {
			return p.Err
		}
		r.about(p.Get("connection"))
		page, state, err := a.Connectors.Service.Authorize(r.Context(), r.principal.Org, connector.Authorization{
			Provider: provider, Connector: p.Get("connection"), RedirectURI: p.Get("redirect_uri"),
			Scopes: splitScopes(p.Get("scopes")), AddScopes: splitScopes(p.Get("add_scopes")),
		})
		if err != nil {
			return err
		}
		w.Header().Set("Cache-Control", "no-store")
		jsonapi.Write(w, http.StatusOK, struct {
			URL   string `json:"authorize_url"`
			State string `json:"state"`
		}{page, state})
		return nil
	}
}

func (a *api) completeConnector(provider string) handler {
	return func(w http.ResponseWriter, r request) error {
		var body struct {
			Code   string        `json:"code"`
			State  string        `json:"state"`
			Policy *accessPolicy `json:"access_policy"`
		}
		if err := readJSON(r, &body); err != nil {
			return err
		}
		c, err := a.Connectors.Service.Complete(r.Context(), r.principal.Org, connector.Callback{
			Provider: provider, State: body.State, Code: body.Code, Policy: (*connector.Policy)(body.Policy),
		})
		if err != nil {
			return err
		}
		r.noteConnector(c)
		writeConnection(w, http.StatusOK, c)
		return nil
	}
}
