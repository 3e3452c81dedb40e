package sprites

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

func TestAMisspeltPolicyIsRefused(t *testing.T) {
	var body connectorChange
	err := jsonapi.Decode([]byte(`{"access_policy":{"allow_all":true,"allowed_endpoint":["/a"]}}`), &body)
	if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "allowed_endpoint") {
		t.Errorf("got %v", err)
	}
}

func TestACredentialHasOnePlace(t *testing.T) {
	for place, want := range map[credentialPlace]connector.Auth{
		{Header: "X-Key"}:                    {Name: "X-Key"},
		{Parameter: "k"}:                     {Method: connector.InQuery, Name: "k"},
		{User: "dev"}:                        {Method: connector.InBasic, Name: "dev"},
		{Method: "header", Prefix: "Bearer"}: {Method: connector.InHeader, Prefix: "Bearer"},
	} {
		if got, err := place.auth(); got != want || err != nil {
			t.Errorf("%+v: got %+v, %v", place, got, err)
		}
	}
	for _, place := range []credentialPlace{{Header: "X-Key", Parameter: "k"}, {Method: "basic", Header: "X-Key"}} {
		if _, err := place.auth(); err == nil {
			t.Errorf("%+v was taken", place)
		}
	}
}

func TestAnUpdateIgnoresNoChangeToTheApplication(t *testing.T) {
	has := connector.OAuth{ClientID: "id", AuthorizeURL: "https://example.com/ask", TokenURL: "https://example.com/token", Scopes: []string{"read"}}
	c := connector.Connector{Settings: connector.Settings{OAuth: &has}}
	for given, want := range map[*connector.OAuth]bool{
		nil: false, &has: false, {ClientID: "other"}: true, {TokenURL: "https://example.org"}: true,
		{ClientID: has.ClientID, TokenURL: has.TokenURL, AuthorizeURL: "https://example.org"}: true,
		{ClientID: has.ClientID, TokenURL: has.TokenURL, Scopes: []string{"write"}}:           true,
	} {
		if got := (connectorBasis{OAuth: given}).alters(c); got != want {
			t.Errorf("%+v: alters is %t", given, got)
		}
	}
}

func TestTheGatewayAnswersOnlyInside(t *testing.T) {
	for _, path := range []string{"/v1/gateway/list", "/v1/gateway/github/conn_1/user"} {
		w := httptest.NewRecorder()
		New(Config{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if w.Code != http.StatusUnauthorized || !strings.Contains(w.Body.String(), "inside a machine") {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
}
