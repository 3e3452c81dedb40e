package console

import (
	"net/http"
	"strings"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
)

// maxAdmittedShown bounds the machines that a connector's page names.
const maxAdmittedShown = 50

func (c *console) connectorRoutes() []route {
	const one = "/connectors/{connector}"
	return []route{
		{"GET /connectors", listConnectors},
		{"GET /new-connector", askNewConnector},
		{"POST /connectors", createConnector},
		{"GET " + one, showConnector},
		{"GET " + one + "/edit", connectorPart(editConnectorDialog)},
		{"POST " + one + "/edit", editConnector},
		{"GET " + one + "/secret", connectorPart(connectorSecretDialog)},
		{"POST " + one + "/secret", replaceConnectorSecret},
		{"POST " + one + "/delete", deleteConnector},
		{"GET " + one + "/authorize", connectorPart(authorizeConnectorDialog)},
		{"POST " + one + "/authorize", authorizeConnector},
		{"GET /connector-callback/{provider}", showConnectorCallback},
		{"POST /connector-callback/{provider}", completeConnector},
	}
}

func (r request) connector() (client.Connector, error) {
	return r.api.Connector(r.Context(), r.PathValue("connector"))
}

func connectorPart(draw func(request, client.Connector) templ.Component) handler {
	return func(w http.ResponseWriter, r request) error {
		c, err := r.connector()
		if err != nil {
			return err
		}
		return show(w, r, draw(r, c))
	}
}

func listConnectors(w http.ResponseWriter, r request) error {
	all, err := r.api.Connectors(r.Context())
	if err != nil {
		return err
	}
	connectors := newRoster(r, "connectors", all, func(c client.Connector) []string {
		return append([]string{c.Name, providerTitle(c.Provider), c.Description}, c.Hosts...)
	})
	admitted := make([]client.MachinePage, len(connectors.rows))
	for i, c := range connectors.rows {
		if admitted[i], err = r.admittedBy(c.Policy, 1); err != nil {
			return err
		}
	}
	return show(w, r, connectorsPage(r, connectors, admitted))
}

func showConnector(w http.ResponseWriter, r request) error {
	c, err := r.connector()
	if err != nil {
		return err
	}
	admitted, err := r.admittedBy(c.Policy, maxAdmittedShown)
	if err != nil {
		return err
	}
	return show(w, r, connectorPage(r, c, admitted))
}

func deleteConnector(w http.ResponseWriter, r request) error {
	c, err := r.connector()
	if err == nil {
		err = r.api.DeleteConnector(r.Context(), c.ID)
	}
	if err != nil {
		return err
	}
	return goTo(w, r.path("connectors"), "Deleted the connector "+c.Name+".")
}

// admittedBy counts the machines that a policy admits, and describes the first of them. It
// finds none for a visitor who may not see machines.
func (r request) admittedBy(p client.ConnectorPolicy, most int) (client.MachinePage, error) {
	if admitsNone(p) || !r.may(auth.Read) {
		return client.MachinePage{}, nil
	}
	options := client.MachinePageOptions{Limit: most, Count: true}
	if !p.AllowAll {
		options.Prefix, options.Labels = p.NamePrefix, &p.Labels
	}
	return r.api.ListMachinePage(r.Context(), options)
}

func admitsNone(p client.ConnectorPolicy) bool {
	return !p.AllowAll && p.NamePrefix == "" && len(p.Labels) == 0
}

func awaitsConsent(c client.Connector) bool { return c.Status == "pending" }

func credentialPlace(a client.ConnectorAuth) string {
	switch a.Method {
	case inBasic:
		if a.User == "" {
			return "Basic, as the user"
		}
		return "Basic, as the password of " + a.User
	case inQuery:
		return "?" + a.Parameter + "=SECRET"
	case inPath:
		return "in the path"
	}
	return strings.TrimSpace(a.Header+": "+a.Prefix) + " SECRET"
}
