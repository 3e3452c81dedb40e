package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

func (a *api) historyRoutes() []route {
	return []route{
		{http.MethodGet, one + "/history", auth.Read, a.getHistory},
		{http.MethodPost, one + "/checkpoints/{id}/fork", auth.Checkpoint, a.forkMachine},
		{http.MethodGet, one + "/stats", auth.Usage, a.getStats},
	}
}

type history struct {
	Origin      *origin      `json:"origin,omitempty"`
	Head        string       `json:"head_id,omitempty"`
	Checkpoints []checkpoint `json:"checkpoints"`
	Forks       []fork       `json:"forks"`
}

type origin struct {
	Name       string `json:"name"`
	Destroyed  bool   `json:"destroyed,omitempty"`
	Checkpoint string `json:"checkpoint_id,omitempty"`
	After      string `json:"after_id,omitempty"`
}

type fork struct {
	Name       string        `json:"name"`
	State      machine.State `json:"state"`
	CreatedAt  time.Time     `json:"created_at"`
	Checkpoint string        `json:"checkpoint_id,omitempty"`
	After      string        `json:"after_id,omitempty"`
	Before     string        `json:"before_id,omitempty"`
}

func toFork(f machine.Fork) fork {
	return fork{f.Name, f.State, f.Created, f.Checkpoint, f.After, f.Before}
}

func (a *api) getHistory(w http.ResponseWriter, r request) error {
	h, err := a.Machines.History(r.Context(), r.ref())
	if err != nil {
		return err
	}
	h = guard.History(r.principal, h)
	answer := history{Head: h.Head, Checkpoints: jsonapi.Convert(h.Checkpoints, toCheckpoint), Forks: jsonapi.Convert(h.Forks, toFork)}
	if o := h.Origin; o != nil {
		answer.Origin = &origin{o.Source.Name, o.Destroyed, o.Checkpoint, o.After}
	}
	jsonapi.Write(w, http.StatusOK, answer)
	return nil
}
