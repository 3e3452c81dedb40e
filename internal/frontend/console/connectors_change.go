package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

// Where in a request a credential goes.
const (
	inBearer = string(connector.InHeader)
	inHeader = string(connector.InCustomHeader)
	inBasic  = string(connector.InBasic)
	inQuery  = string(connector.InQuery)
	inPath   = string(connector.InPath)
)

var (
	connectorProviders = []ui.Option{
		{Value: "anthropic", Text: "Anthropic"}, {Value: "github", Text: "GitHub"}, {Value: "openai", Text: "OpenAI"},
		{Value: "slack", Text: "Slack"}, {Value: connector.Custom, Text: "Custom API"},
	}
	credentialPlaces = []ui.Option{
		{Value: inBearer, Text: "Authorization: Bearer"}, {Value: inHeader, Text: "Another header"}, {Value: inBasic, Text: "Basic authentication"},
		{Value: inQuery, Text: "A query parameter"}, {Value: inPath, Text: "The path, at {token}"},
	}
)

func providerTitle(provider string) string {
	if i := slices.IndexFunc(connectorProviders, func(o ui.Option) bool { return o.Value == provider }); i >= 0 {
		return connectorProviders[i].Text
	}
	return provider
}

func askNewConnector(w http.ResponseWriter, r request) error {
	return show(w, r, newConnectorDialog(r))
}

// endpoints reads a field that has one on each line.
func endpoints(f *form, name string) (list []string) {
	for line := range strings.Lines(f.text(name)) {
		if line = strings.TrimSpace(line); line != "" {
			list = append(list, line)
		}
	}
	return list
}

// readConnectorPolicy leaves old labels whole if their field is as it was drawn, since a
// label from elsewhere may hold a comma or a space.
func readConnectorPolicy(f *form, oldLabels []string) client.ConnectorPolicy {
	p := client.ConnectorPolicy{
		AllowAll: f.text("admits") == "all", Methods: f.words("methods"), Allowed: endpoints(f, "allow"), Blocked: endpoints(f, "block"),
	}
	if p.AllowAll {
		return p
	}
	p.NamePrefix, p.Labels = f.text("prefix"), f.words("labels")
	if f.text("labels") == strings.TrimSpace(strings.Join(oldLabels, ", ")) {
		p.Labels = oldLabels
	}
	return p
}

func readConnectorSecrets(f *form) client.ConnectorSecrets {
	return client.ConnectorSecrets{Key: f.text("secret"), ClientSecret: f.text("client_secret"), RefreshToken: f.text("refresh_token")}
}

func createConnector(w http.ResponseWriter, r request) error {
	f := r.form()
	options := client.ConnectorOptions{
		Name: f.text("name"), Provider: f.text("provider"), Description: f.text("description"), BaseURL: f.text("base_url"),
		ConnectorAuth: client.ConnectorAuth{
			Method: f.text("place"), Header: f.text("header"), Prefix: f.text("header_prefix"), Parameter: f.text("parameter"), User: f.text("user"),
		},
		ConnectorSecrets: readConnectorSecrets(f), Policy: readConnectorPolicy(f, nil),
	}
	if options.Method == inBearer {
		options.Method = "" // the default, unless the base URL has {token}
	}
	if f.text("env") != "" {
		options.Env = f.words("env")
	}
	if f.text("kind") == "oauth" {
		options.OAuth = &client.ConnectorOAuth{
			ClientID: f.text("client_id"), AuthorizeURL: f.text("authorize_url"), TokenURL: f.text("token_url"), Scopes: f.words("scopes"),
		}
	}
	if f.err != nil {
		return f.err
	}
	c, err := r.api.CreateConnector(r.Context(), options)
	if err != nil {
		return err
	}
	return goTo(w, r.path("connectors", c.Name), "Created the connector "+c.Name+".")
}

func editConnector(w http.ResponseWriter, r request) error {
	c, err := r.connector()
	if err != nil {
		return err
	}
	f := r.form()
	update := client.ConnectorUpdate{
		Description: new(f.text("description")), Env: append([]string{}, f.words("env")...), Policy: new(readConnectorPolicy(f, c.Policy.Labels)),
	}
	if f.err != nil {
		return f.err
	}
	if _, err := r.api.UpdateConnector(r.Context(), c.ID, update); err != nil {
		return err
	}
	return done(w, "Updated the connector "+c.Name+".")
}

func replaceConnectorSecret(w http.ResponseWriter, r request) error {
	f := r.form()
	secrets := readConnectorSecrets(f)
	if f.err != nil {
		return f.err
	} else if secrets == (client.ConnectorSecrets{}) {
		return fault.New(fault.Invalid, "the new secret is empty, so the old one stays")
	}
	c, err := r.api.UpdateConnector(r.Context(), r.PathValue("connector"), client.ConnectorUpdate{ConnectorSecrets: secrets})
	if err != nil {
		return err
	}
	return done(w, "Replaced the secret of "+c.Name+".")
}
