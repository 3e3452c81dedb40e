package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/fault"
)

// callbackPath is where a provider sends the browser back to. It names no connector, since
// it is registered with the provider before there is one.
func (r request) callbackPath(provider string) string { return r.path("connector-callback", provider) }

func (r request) redirectURI(provider string) string {
	return r.addressBar().String() + r.callbackPath(provider)
}

// authorizeConnector sends the browser to the provider. With a redirect URI that does not
// lead back here, it asks for the address at which the browser ends.
func authorizeConnector(w http.ResponseWriter, r request) error {
	c, err := r.connector()
	if err != nil {
		return err
	} else if c.OAuth == nil {
		return fault.New(fault.Invalid, "the connector %s has a key, and no OAuth application; replace its secret instead", c.Name)
	}
	f := r.form()
	redirect := cmp.Or(f.text("redirect_uri"), r.redirectURI(c.Provider))
	flow, err := r.api.AuthorizeConnector(r.Context(), c, redirect, f.words("scopes")...)
	if err != nil {
		return err
	}
	if redirect != r.redirectURI(c.Provider) {
		return show(w, r, pasteRedirectDialog(r, c, flow.URL))
	}
	return goTo(w, flow.URL, "")
}

// checkRedirect judges the query with which a provider has sent the browser back.
func checkRedirect(provider string, query url.Values) error {
	switch {
	case !slices.Contains(connector.OAuthProviders(), provider):
		return fault.New(fault.NotFound, "no connector of that provider uses OAuth")
	case query.Has("error"):
		return fault.New(fault.Invalid, "the provider refused with %.100q, so the connector is as it was; authorize it again", query.Get("error"))
	case query.Get("code") == "" || query.Get("state") == "":
		return fault.New(fault.Invalid, "that address has no code or no state; use all of the one at which the provider left the browser")
	}
	return nil
}

// showConnectorCallback only asks, since a GET changes nothing.
func showConnectorCallback(w http.ResponseWriter, r request) error {
	if err := checkRedirect(r.PathValue("provider"), r.URL.Query()); err != nil {
		return err
	}
	return show(w, r, connectorCallbackPage(r, r.PathValue("provider")))
}

func completeConnector(w http.ResponseWriter, r request) error {
	address, err := url.Parse(r.form().text("address"))
	if err != nil {
		address = &url.URL{}
	}
	provider, query := r.PathValue("provider"), address.Query()
	if err := checkRedirect(provider, query); err != nil {
		return err
	}
	c, err := r.api.CompleteConnector(r.Context(), client.Connector{Provider: provider}, query.Get("state"), query.Get("code"))
	if err != nil {
		return err
	}
	return goTo(w, r.path("connectors", c.Name), "Authorized the connector "+c.Name+".")
}
