package sprites

import (
	"cmp"
	"encoding/base64"
	"math"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

// pageSize is the default and the most. SDKs that ask for more get this many.
const pageSize = 50

type counts struct {
	Name    string `json:"name"`
	Running int    `json:"running"`
	Warm    int    `json:"warm"`
	Cold    int    `json:"cold"`
	countLimits
}

type spritePage struct {
	Sprites []sprite `json:"sprites"`
	HasMore bool     `json:"has_more"`
	Next    string   `json:"next_continuation_token,omitempty"`
	// The Go SDK reads the counts under org, and the others at the top.
	counts
	Org      counts                `json:"org"`
	Matching map[machine.State]int `json:"matching,omitzero"`
}

func (a *api) parseList(p *jsonapi.Params) (machine.ListOptions, error) {
	after, err := base64.RawURLEncoding.DecodeString(p.Get("continuation_token"))
	if err != nil {
		p.Fail("continuation_token must be the next_continuation_token of an earlier page")
	}
	limit := min(cmp.Or(p.Count("max_results", math.MaxInt32), pageSize), pageSize)
	options := machine.ListOptions{
		Prefix: p.Get("prefix"), After: string(after), Search: p.Get("search"), Labels: p.Values["label"],
		Skip: int(p.Count("skip", math.MaxInt32)), Limit: int(limit), Count: p.Flag("count", false),
	}
	if p.Get("state") != "" {
		state := p.Choice("state", string(machine.Running), string(machine.Paused), string(machine.Hibernated), string(machine.Stopped), string(forward.Unreachable))
		options.In = func(at machine.StateOnNode) bool { return a.stateAt(at) == machine.State(state) }
	}
	return options, p.Err
}

func (a *api) listMachines(w http.ResponseWriter, r request) error {
	if strings.Contains(r.Header.Get("Accept"), ndjson) {
		return a.watchMachines(w, r)
	}
	options, err := a.parseList(jsonapi.ParseParams(r.URL.RawQuery))
	if err != nil {
		return err
	}
	page, err := a.Machines.List(r.Context(), r.principal.Org, guard.Lists(r.principal, options))
	if err != nil {
		return err
	}
	total := a.toCounts(r.principal.Org, page)
	answer := spritePage{Sprites: a.toSprites(r, page.Machines), counts: total, Org: total}
	if n := len(page.Machines); page.More && n > 0 {
		answer.HasMore, answer.Next = true, base64.RawURLEncoding.EncodeToString([]byte(page.Machines[n-1].Name))
	}
	if options.Count {
		answer.Matching = map[machine.State]int{}
		for at, n := range page.Matching {
			answer.Matching[a.stateAt(at)] += n
		}
	}
	jsonapi.Write(w, http.StatusOK, answer)
	return nil
}

func (a *api) stateAt(at machine.StateOnNode) machine.State {
	state, _ := a.Router.StateOf(machine.Info{Node: at.Node, State: at.State})
	return state
}
