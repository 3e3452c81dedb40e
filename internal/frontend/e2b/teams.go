package e2b

import (
	"net/http"

	"github.com/roostvm/roost/internal/jsonapi"
)

type team struct {
	TeamID    string `json:"teamID"`
	Name      string `json:"name"`
	APIKey    string `json:"apiKey"`
	IsDefault bool   `json:"isDefault"`
}

// listTeams names the key's organization. E2B's command line goes on with the key in the
// answer, so that is the one that it sent.
func (a *api) listTeams(w http.ResponseWriter, r request) error {
	jsonapi.Write(w, http.StatusOK, []team{{TeamID: r.principal.Org, Name: r.principal.Org, APIKey: keyOf(r.Request), IsDefault: true}})
	return nil
}
