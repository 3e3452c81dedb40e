package sprites

import (
	"net/http"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
)

const orgsPath = "/v1/organizations"

func (a *api) accountRoutes() []route {
	return []route{
		{http.MethodGet, orgsPath, auth.Identify, a.listOrgs},
		{http.MethodPost, orgsPath, auth.Operate, a.createOrg},
		{http.MethodDelete, "/v1/organizations/{org}", auth.Operate, a.deleteOrg},

		{http.MethodGet, "/v1/members", auth.Admin, a.listMembers},
		{http.MethodPost, "/v1/members", auth.Admin, a.addMember},
		{http.MethodPut, "/v1/members/{email}", auth.Admin, a.setRole},
		{http.MethodDelete, "/v1/members/{email}", auth.Admin, a.removeMember},

		{http.MethodGet, "/v1/whoami", auth.Identify, a.whoAmI},
		{http.MethodGet, "/v1/tokens", auth.Issue, a.listTokens},
		{http.MethodPost, "/v1/tokens", auth.Issue, a.createToken},
		{http.MethodPost, "/v1/organizations/{org}/tokens", auth.Issue, a.createToken},
		{http.MethodDelete, "/v1/tokens/{id}", auth.Issue, a.revokeToken},
		{http.MethodDelete, "/v1/tokens/self", auth.Identify, a.revokeToken},
	}
}

type organization struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created_at,omitzero"`
}

func toOrganization(o auth.Org) organization { return organization(o) }

func (a *api) listOrgs(w http.ResponseWriter, r request) error {
	orgs := slices.DeleteFunc(a.Tokens.Orgs(), func(o auth.Org) bool {
		return r.principal.Authorize(auth.Identify, auth.Target{Org: o.Name}) != nil
	})
	jsonapi.Write(w, http.StatusOK, struct {
		Organizations []organization `json:"organizations"`
	}{jsonapi.Convert(orgs, toOrganization)})
	return nil
}

func (a *api) createOrg(w http.ResponseWriter, r request) error {
	var body struct {
		Name string `json:"name"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	org, err := a.Tokens.CreateOrg(r.Context(), body.Name)
	if err != nil {
		return err
	}
	r.about(org.Name)
	jsonapi.Write(w, http.StatusCreated, toOrganization(org))
	return nil
}

func (a *api) deleteOrg(w http.ResponseWriter, r request) error {
	if err := a.Tokens.DeleteOrg(r.Context(), r.principal.Org); err != nil {
		return err
	}
	r.about(r.principal.Org)
	r.admit.principal.Org = auth.DefaultOrg // its own audit log has gone with it
	w.WriteHeader(http.StatusNoContent)
	return nil
}

type member struct {
	UserID   string    `json:"user_id"`
	Email    string    `json:"email"`
	Role     auth.Role `json:"role"`
	SignedIn bool      `json:"signed_in"`
	Added    time.Time `json:"added_at"`
}

func toMember(m auth.Member) member {
	return member{UserID: m.ID, Email: m.Email, Role: m.Role, SignedIn: m.Subject != "", Added: m.Added}
}

func (a *api) listMembers(w http.ResponseWriter, r request) error {
	jsonapi.Write(w, http.StatusOK, struct {
		Members []member `json:"members"`
	}{jsonapi.Convert(a.Tokens.Members(r.principal.Org), toMember)})
	return nil
}

func (a *api) addMember(w http.ResponseWriter, r request) error {
	body := struct {
		Email string `json:"email"`
		Role  string `json:"role"`
	}{Role: string(auth.RoleMember)}
	if err := readExactJSON(r, &body); err != nil {
		return err
	}
	role, err := auth.ParseRole(body.Role)
	if err != nil {
		return err
	}
	r.note("role", string(role))
	m, err := a.Tokens.AddMember(r.Context(), r.principal, body.Email, role)
	if err != nil {
		return err
	}
	r.about(m.Email)
	jsonapi.Write(w, http.StatusCreated, toMember(m))
	return nil
}

func (a *api) setRole(w http.ResponseWriter, r request) error {
	var body struct {
		Role string `json:"role"`
	}
	if err := readExactJSON(r, &body); err != nil {
		return err
	}
	role, err := auth.ParseRole(body.Role)
	if err != nil {
		return err
	}
	r.note("role", string(role))
	m, err := a.Tokens.SetRole(r.Context(), r.principal, r.PathValue("email"), role)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, toMember(m))
	return nil
}

func (a *api) removeMember(w http.ResponseWriter, r request) error {
	if err := a.Tokens.RemoveMember(r.Context(), r.principal, r.PathValue("email")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
