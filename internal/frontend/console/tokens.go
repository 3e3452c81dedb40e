package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

// adminTokenID is the id of admin.token, which cannot be revoked, and whose tokens outlast
// its rotation.
const adminTokenID = "admin"

func (c *console) tokenRoutes() []route {
	return []route{
		{"GET /tokens", listTokens},
		{"GET /new-token", askNewToken},
		{"POST /tokens", createToken},
		{"GET /tokens/{id}/revoke", askRevokeToken},
		{"POST /tokens/{id}/revoke", revokeToken},
	}
}

// tokenTree has tokens by their ids.
type tokenTree map[string]client.Token

func newTokenTree(all []client.Token) tokenTree {
	tree := tokenTree{}
	for _, t := range all {
		tree[t.ID] = t
	}
	return tree
}

// comesFrom reports whether a token is ancestor, or was made by way of it.
func (tree tokenTree) comesFrom(id, ancestor string) bool {
	for id != "" && id != ancestor {
		id = tree[id].MadeBy
	}
	return id != ""
}

// endsWith names the maker with which a token or a key ends, or is "" if none ends it.
func (tree tokenTree) endsWith(r request, madeBy string) string {
	switch madeBy {
	case "", adminTokenID:
		return ""
	case r.principal.TokenID:
		return r.principal.Name
	}
	return cmp.Or(tree[madeBy].Name, "the token that made it")
}

func listTokens(w http.ResponseWriter, r request) error {
	all, err := r.api.Tokens(r.Context())
	if err != nil {
		return err
	}
	slices.Reverse(all)
	tokens := newRoster(r, "tokens", all, func(t client.Token) []string {
		return append([]string{t.Name, t.ID, tokenOwner(t), tokenRole(t), t.Prefix}, t.Labels...)
	})
	return show(w, r, tokensPage(r, tokens, newTokenTree(all)))
}

func tokenOwner(t client.Token) string {
	if t.Standalone {
		return "Standalone"
	}
	return t.Email
}

func tokenRole(t client.Token) string {
	if t.Operator {
		return "Operator"
	}
	return roleTitle(t.Role)
}

// scopeTags are the limits of a token or a key, but for its actions.
func scopeTags(l client.TokenLimits) (tags []string) {
	if l.Prefix != "" {
		tags = append(tags, l.Prefix+"*")
	}
	for _, label := range l.Labels {
		tags = append(tags, "label "+label)
	}
	if l.MaxMachines > 0 {
		tags = append(tags, "up to "+ui.Plural(l.MaxMachines, "machine"))
	}
	return tags
}

// revocation is what ends with a token, as far as the visitor can see.
type revocation struct {
	client.Token
	tokens, keys []string
	signsOut     bool
}

func askRevokeToken(w http.ResponseWriter, r request) error {
	all, err := r.api.Tokens(r.Context())
	if err != nil {
		return err
	}
	keys, err := r.api.SSHKeys(r.Context())
	if err != nil {
		return err
	}
	tree, id := newTokenTree(all), r.PathValue("id")
	v := revocation{Token: tree[id], signsOut: tree.comesFrom(r.principal.TokenID, id)}
	if v.ID == "" {
		return fault.New(fault.NotFound, "that token has ended already; load the page again")
	}
	for _, t := range all {
		if tree.comesFrom(t.MadeBy, id) {
			v.tokens = append(v.tokens, t.Name)
		}
	}
	for _, k := range keys {
		if tree.comesFrom(k.MadeBy, id) {
			v.keys = append(v.keys, k.Name)
		}
	}
	return show(w, r, revokeTokenDialog(r, v))
}

func revokeToken(w http.ResponseWriter, r request) error {
	if err := r.api.RevokeToken(r.pastSignIn(), r.PathValue("id")); err != nil {
		return err
	}
	return done(w, "Revoked the token, and any that it made.")
}
