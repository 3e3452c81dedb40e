package sprites

import (
	"net/http"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/treediff"
)

func (a *api) viewRoutes() []route {
	return []route{{http.MethodGet, one + "/checkpoints/{id}/diff", auth.Exec, a.diffCheckpoint}}
}

type pathChange struct {
	Path string `json:"path"`
	// RawPath is there for a path that a JSON string cannot hold.
	RawPath []byte        `json:"raw_path,omitempty"`
	Kind    treediff.Kind `json:"change"`
	Type    treediff.Type `json:"type"`
}

func toPathChange(c treediff.Change) pathChange {
	change := pathChange{Path: c.Path, Kind: c.Kind, Type: c.Type}
	if !utf8.ValidString(c.Path) {
		change.RawPath = []byte(c.Path)
	}
	return change
}

func (a *api) diffCheckpoint(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	opts := machine.DiffOptions{From: r.PathValue("id"), To: p.Get("to"), Path: p.Get("path"), Limit: int(p.Count("limit", machine.MaxChanges))}
	if p.Err != nil {
		return p.Err
	}
	diff, err := a.Machines.Diff(r.Context(), r.ref(), opts)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		From      string       `json:"from"`
		To        string       `json:"to"`
		Changes   []pathChange `json:"changes"`
		Truncated bool         `json:"truncated"`
	}{diff.From, diff.To, jsonapi.Convert(diff.Changes, toPathChange), diff.Truncated})
	return nil
}
