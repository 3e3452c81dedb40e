package e2b

import (
	"net/http"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/jsonapi"
)

// secretsAction manages secrets, as it does connectors. It is also what naming one in a
// rule takes, since the rule's author picks the host that gets the value.
const secretsAction = auth.Admin

func (a *api) secretRoutes() []route {
	const one = "/secrets/{secret}" // an id or a name
	return []route{
		{pattern: "POST /secrets", action: secretsAction, operation: "secret.create", handle: a.createSecret},
		{pattern: "GET /secrets", action: secretsAction, operation: "secret.list", handle: a.listSecrets},
		{pattern: "GET " + one, action: secretsAction, operation: "secret.get", handle: a.getSecret},
		{pattern: "POST " + one, action: secretsAction, operation: "secret.update", handle: a.updateSecret},
		{pattern: "DELETE " + one, action: secretsAction, operation: "secret.delete", handle: a.deleteSecret},
	}
}

type secretInfo struct {
	SecretID       string            `json:"secretID"`
	Name           string            `json:"name"`
	CurrentVersion int64             `json:"currentVersion"`
	Metadata       map[string]string `json:"metadata"`
	CreatedAt      time.Time         `json:"createdAt"`
	UpdatedAt      time.Time         `json:"updatedAt"`
}

func toSecretInfo(s connector.Secret) secretInfo {
	if s.Metadata == nil {
		s.Metadata = map[string]string{}
	}
	return secretInfo{s.ID, s.Name, s.Version, s.Metadata, s.Created, s.Updated}
}

func answerSecret(w http.ResponseWriter, r request, status int, s connector.Secret, err error) error {
	if err == nil {
		r.about(s.Name)
		r.note("version", strconv.FormatInt(s.Version, 10))
		jsonapi.Write(w, status, toSecretInfo(s))
	}
	return err
}

type secretValue struct {
	Value    string            `json:"value"`
	Metadata map[string]string `json:"metadata"`
}

func (a *api) createSecret(w http.ResponseWriter, r request) error {
	var body struct {
		Name string `json:"name"`
		secretValue
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	s, err := a.Connectors.CreateSecret(r.Context(), r.principal.Org, body.Name, body.Value, body.Metadata)
	return answerSecret(w, r, http.StatusCreated, s, err)
}

func (a *api) updateSecret(w http.ResponseWriter, r request) error {
	var body secretValue
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	s, err := a.Connectors.UpdateSecret(r.Context(), r.principal.Org, r.PathValue("secret"), body.Value, body.Metadata)
	return answerSecret(w, r, http.StatusOK, s, err)
}

func (a *api) getSecret(w http.ResponseWriter, r request) error {
	s, err := a.Connectors.GetSecret(r.principal.Org, r.PathValue("secret"))
	return answerSecret(w, r, http.StatusOK, s, err)
}

func (a *api) listSecrets(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	list := page(w, p, a.Connectors.ListSecrets(r.principal.Org), false, func(s connector.Secret) string { return s.Name })
	if p.Err == nil {
		jsonapi.Write(w, http.StatusOK, jsonapi.Convert(list, toSecretInfo))
	}
	return p.Err
}

func (a *api) deleteSecret(w http.ResponseWriter, r request) error {
	s, err := a.Connectors.DeleteSecret(r.Context(), r.principal.Org, r.PathValue("secret"))
	r.about(s.Name)
	return noContent(w, err)
}
