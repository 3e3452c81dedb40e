package sprites

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

type tokenInfo struct {
	// Secret is known only when the token is made. The name is that of the Sprites API.
	Secret       string    `json:"token,omitempty"`
	ID           string    `json:"id"`
	Name         string    `json:"name"`
	Organization string    `json:"organization"`
	UserID       string    `json:"user_id,omitempty"`
	Email        string    `json:"email,omitempty"`
	Role         auth.Role `json:"role"`
	Operator     bool      `json:"operator"`
	auth.Limits
	// AllActions says that Actions are all those of the role.
	AllActions bool      `json:"all_actions"`
	MadeBy     string    `json:"made_by,omitempty"`
	Standalone bool      `json:"standalone"`
	Created    time.Time `json:"created_at"`
	Expires    time.Time `json:"expires_at,omitzero"`
}

func toTokenInfo(t auth.Token) tokenInfo {
	return tokenInfo{
		ID: t.TokenID, Name: t.Name, Organization: t.Org, UserID: t.UserID, Email: t.Email, Role: t.Role, Operator: t.Operator,
		Limits: t.Limits, AllActions: t.AllActions, MadeBy: t.MadeBy, Standalone: t.Standalone, Created: t.Created, Expires: t.Expires,
	}
}

// whoAmI also tells a client why its stream broke, if that was for a lower role.
func (a *api) whoAmI(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	steady := p.Duration("role_kept_for", 0)
	if p.Err != nil {
		return p.Err
	}
	token, err := a.Tokens.Describe(r.principal, steady)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, toTokenInfo(token))
	return nil
}

func (a *api) listTokens(w http.ResponseWriter, r request) error {
	jsonapi.Write(w, http.StatusOK, struct {
		Tokens []tokenInfo `json:"tokens"`
	}{jsonapi.Convert(a.Tokens.List(r.principal), toTokenInfo)})
	return nil
}

type tokenRequest struct {
	Name        string        `json:"name"`
	Email       string        `json:"email"`
	Role        string        `json:"role"`
	Operator    bool          `json:"operator"`
	Standalone  bool          `json:"standalone"`
	Actions     []auth.Action `json:"actions"`
	Prefix      string        `json:"prefix"`
	Labels      []string      `json:"labels"`
	MaxMachines *int          `json:"max_machines"`
	ExpiresIn   string        `json:"expires_in"`

	// The Sprites SDKs send these. An invitation means nothing here.
	Description string `json:"description"`
	InviteCode  string `json:"invite_code"`
}

func (b tokenRequest) options() (o auth.TokenOptions, err error) {
	o = auth.TokenOptions{
		Name: cmp.Or(b.Name, b.Description, "unnamed"), Email: b.Email, Operator: b.Operator, Standalone: b.Standalone,
		Limits: auth.Limits{Actions: b.Actions, Prefix: b.Prefix, Labels: b.Labels},
	}
	if b.Actions != nil && len(b.Actions) == 0 {
		return o, fault.New(fault.Invalid, "actions is empty; name some, or leave it out for all of the role's")
	}
	if b.MaxMachines != nil {
		if o.MaxMachines = *b.MaxMachines; o.MaxMachines < 1 {
			return o, fault.New(fault.Invalid, "max_machines must be 1 or more; for a token that makes no machine, leave create out of its actions")
		}
	}
	if b.ExpiresIn != "" {
		lifetime, err := time.ParseDuration(b.ExpiresIn)
		if err != nil || lifetime < time.Second {
			return o, fault.New(fault.Invalid, "expires_in must be a second or more, such as 90m or 720h, not %.50q", b.ExpiresIn)
		}
		o.Expires = time.Now().Add(lifetime)
	}
	if b.Role != "" {
		o.Role, err = auth.ParseRole(b.Role)
	}
	return o, err
}

func (a *api) createToken(w http.ResponseWriter, r request) error {
	var body tokenRequest
	if err := readExactJSON(r, &body); err != nil {
		return err
	}
	options, err := body.options()
	if err != nil {
		return err
	}
	token, secret, err := a.Tokens.Issue(r.Context(), r.principal, options)
	if err != nil {
		return err
	}
	noteToken(r, token)
	made := toTokenInfo(token)
	made.Secret = secret
	w.Header().Set("Cache-Control", "no-store")
	jsonapi.Write(w, http.StatusCreated, made)
	return nil
}

func noteToken(r request, t auth.Token) {
	r.about(t.TokenID)
	note := func(given bool, key, value string) {
		if given {
			r.note(key, value)
		}
	}
	note(true, "name", t.Name)
	note(true, "role", string(t.Role))
	note(t.Operator, "operator", "true")
	note(t.Standalone, "standalone", "true")
	note(t.Email != "", "email", t.Email)
	note(!t.AllActions, "actions", strings.Trim(fmt.Sprint(t.Actions), "[]"))
	note(t.Prefix != "", "prefix", t.Prefix)
	note(len(t.Labels) > 0, "labels", strings.Join(t.Labels, ", "))
	note(t.MaxMachines > 0, "max_machines", strconv.Itoa(t.MaxMachines))
	note(!t.Expires.IsZero(), "expires_at", t.Expires.Format(time.RFC3339))
}

func (a *api) revokeToken(w http.ResponseWriter, r request) error {
	id := cmp.Or(r.PathValue("id"), r.principal.TokenID)
	r.about(id)
	if err := a.Tokens.Revoke(r.Context(), r.principal, id); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
