package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/relocate"
)

// MoveConfig is what the move routes serve.
type MoveConfig struct {
	// Service is nil on a single host.
	Service *relocate.Service
}

func (a *api) moveRoutes() []route {
	return []route{
		{http.MethodPost, one + "/move", auth.Operate, a.moveMachine},
		{http.MethodPost, "/v1/nodes/{node}/drain", auth.Operate, a.drainNode},
		{http.MethodDelete, "/v1/nodes/{node}/drain", auth.Operate, a.undrainNode},
		{http.MethodPost, "/v1/nodes/{node}/failover", auth.Operate, a.failNodeOver},
	}
}

type failover struct {
	From     string    `json:"from_node"`
	Time     time.Time `json:"at"`
	Backup   time.Time `json:"backup_taken_at"`
	Missing  string    `json:"missing,omitempty"`
	Lost     []string  `json:"lost_checkpoints,omitempty"`
	Salvaged []string  `json:"salvaged_checkpoints,omitempty"`
}

type relocation struct {
	Kind    string        `json:"kind"`
	Org     string        `json:"organization"`
	Name    string        `json:"name"`
	Node    string        `json:"node,omitempty"`
	State   machine.State `json:"state,omitempty"`
	Note    string        `json:"note,omitempty"`
	Problem string        `json:"problem,omitempty"`
}

func toRelocation(i relocate.Item) relocation {
	return relocation{Kind: i.Kind, Org: i.Org, Name: i.Name, Node: i.Node, State: i.State, Note: i.Note, Problem: i.Problem}
}

func (a *api) moveMachine(w http.ResponseWriter, r request) error {
	var body struct {
		To       string `json:"to"`
		Together bool   `json:"together"`
		Stop     bool   `json:"stop"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	items, err := a.Moves.Service.Move(r.Context(), r.admit.machine, relocate.MoveOptions(body))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Items []relocation `json:"items"`
	}{jsonapi.Convert(items, toRelocation)})
	return nil
}

// drainNode marks the node on whichever gets the request, so that one that is down is marked too.
func (a *api) drainNode(w http.ResponseWriter, r request) error {
	node := r.PathValue("node")
	if err := a.Moves.Service.SetDraining(r.Context(), node, true); err != nil {
		return err
	}
	if err := a.Router.To(w, r.Request, node); fault.KindOf(err) == fault.Unavailable {
		return fault.New(fault.Unavailable, "%v; it is marked as draining; if it is gone for good, run: roost node failover %s", err, node)
	} else if err != nil {
		return err
	}
	return a.streamRelocations(w, r, func(progress relocate.Progress) error { return a.Moves.Service.Drain(r.Context(), progress) })
}

func (a *api) undrainNode(w http.ResponseWriter, r request) error {
	if err := a.Moves.Service.SetDraining(r.Context(), r.PathValue("node"), false); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) failNodeOver(w http.ResponseWriter, r request) error {
	var body struct {
		Discard bool `json:"discard"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	return a.streamRelocations(w, r, func(progress relocate.Progress) error {
		return a.Moves.Service.Failover(r.Context(), r.PathValue("node"), body.Discard, progress)
	})
}

// relocationLine is of the type item, complete or error.
type relocationLine struct {
	Type  string     `json:"type"`
	Item  relocation `json:"item,omitzero"`
	Total int        `json:"total,omitempty"`
	lineFailure
}

// streamRelocations gives an error before the first line a real status.
func (a *api) streamRelocations(w http.ResponseWriter, r request, work func(relocate.Progress) error) error {
	begun := false
	send := func(line relocationLine) {
		begun = true
		sendProgress(w, line)
	}
	switch err := work(func(item relocate.Item, total int) {
		send(relocationLine{Type: "item", Item: toRelocation(item), Total: total})
	}); {
	case err == nil:
		send(relocationLine{Type: "complete"})
	case begun:
		send(relocationLine{Type: "error", lineFailure: a.explain(r.Request, err).inLine()})
	default:
		return err
	}
	return nil
}
