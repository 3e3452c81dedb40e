package sprites

import (
	"net/http"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

type checkpoint struct {
	ID         string    `json:"id"`
	CreateTime time.Time `json:"create_time"`
	Comment    string    `json:"comment,omitempty"`
	IsAuto     bool      `json:"is_auto"`
	SourceID   string    `json:"source_id,omitempty"`
	Memory     bool      `json:"memory"`
	FromInside bool      `json:"from_inside,omitempty"`
	ParentID   string    `json:"parent_id,omitempty"`
	UndoesID   string    `json:"undoes_id,omitempty"`
	OnSleep    bool      `json:"on_sleep,omitempty"`
}

func toCheckpoint(c machine.Checkpoint) checkpoint {
	return checkpoint{
		ID: c.ID, CreateTime: c.Created.UTC(), Comment: c.Comment, IsAuto: c.Auto, SourceID: c.Source, Memory: c.Memory,
		FromInside: c.FromInside, ParentID: c.Parent, UndoesID: c.Undoes, OnSleep: c.OnSleep,
	}
}

// progress is a line of the stream that answers a checkpoint or a restore.
type progress struct {
	Type       string     `json:"type"`
	Data       string     `json:"data"`
	Time       time.Time  `json:"time"`
	Checkpoint checkpoint `json:"checkpoint,omitzero"`
	Undo       checkpoint `json:"undo,omitzero"`
	// Restored tells a process that it has come back from the checkpoint that it asked for.
	Restored bool          `json:"restored,omitempty"`
	Timing   *timingReport `json:"timing,omitempty"`
}

func readCheckpointOptions(r request) (machine.CheckpointOptions, error) {
	var body struct {
		Comment string `json:"comment"`
		Memory  bool   `json:"memory"`
	}
	err := readJSON(r, &body)
	return machine.CheckpointOptions{Comment: body.Comment, Memory: body.Memory}, err
}

func (a *api) createCheckpoint(w http.ResponseWriter, r request) error {
	options, err := readCheckpointOptions(r)
	if err != nil {
		return err
	}
	c, err := a.Machines.CreateCheckpoint(r.Context(), r.ref(), options)
	if err != nil {
		return err
	}
	r.about(c.ID)
	writeCreated(w, c)
	return nil
}

func writeCreated(w http.ResponseWriter, c machine.Checkpoint) {
	now := time.Now().UTC()
	writeLines(w,
		progress{Type: "info", Data: "  ID: " + c.ID, Time: now}, // flyctl looks for exactly this
		progress{Type: "complete", Data: "Checkpoint " + c.ID + " created", Time: now, Checkpoint: toCheckpoint(c)},
	)
}

func (a *api) listCheckpoints(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	includeAuto := p.Flag("includeAuto", false)
	if p.Err != nil {
		return p.Err
	}
	all, err := a.Machines.Checkpoints(r.Context(), r.ref())
	if err != nil {
		return err
	}
	if id := p.Get("history"); id != "" {
		all = descendants(all, id)
	}
	all = slices.DeleteFunc(all, func(c machine.Checkpoint) bool { return c.Auto && !includeAuto })
	jsonapi.Write(w, http.StatusOK, jsonapi.Convert(all, toCheckpoint))
	return nil
}

// descendants returns the checkpoints that have id in their history. A source
// always comes before what descends from it.
func descendants(oldestFirst []machine.Checkpoint, id string) []machine.Checkpoint {
	var found []machine.Checkpoint
	line := map[string]bool{id: true}
	for _, c := range oldestFirst {
		if line[c.Source] {
			line[c.ID] = true
			found = append(found, c)
		}
	}
	return found
}

func (a *api) getCheckpoint(w http.ResponseWriter, r request) error {
	c, err := a.Machines.Checkpoint(r.Context(), r.ref(), r.PathValue("id"))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, toCheckpoint(c))
	return nil
}

func (a *api) deleteCheckpoint(w http.ResponseWriter, r request) error {
	if err := a.Machines.DeleteCheckpoint(r.Context(), r.ref(), r.PathValue("id")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) restoreCheckpoint(w http.ResponseWriter, r request) error {
	id := r.PathValue("id")
	undo, report, err := timed(r, func(r request) (machine.Checkpoint, error) { return a.Machines.Restore(r.Context(), r.ref(), id) })
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	writeLines(w,
		progress{Type: "info", Data: "The replaced state is checkpoint " + undo.ID, Time: now},
		progress{Type: "complete", Data: "Restored to " + id, Time: now, Undo: toCheckpoint(undo), Timing: report},
	)
	return nil
}
