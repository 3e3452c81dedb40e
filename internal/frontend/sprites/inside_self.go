package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

// self is a machine as it sees itself. Its labels are its owner's notes, and its
// environment is for the commands that are given it.
type self struct {
	ID              string `json:"sprite_id"`
	Name            string `json:"sprite_name"`
	URL             string `json:"sprite_url"`
	URLAccess       string `json:"url_access"`
	Org             string `json:"org"`
	Version         string `json:"version"`
	Parent          string `json:"parent,omitempty"`
	Isolation       string `json:"isolation"`
	CPUs            int    `json:"cpus"`
	MemoryBytes     int64  `json:"memory_bytes"`
	DiskBytes       int64  `json:"disk_bytes"`
	SelfForks       int    `json:"self_forks"`
	SelfCheckpoints int    `json:"self_checkpoints"`
}

func (a *api) toSelf(m machine.Info) self {
	return self{
		ID: m.ID, Name: m.Name, URL: a.urlOf(m), URLAccess: m.URL.Auth, Org: m.Org, Version: a.Version, Parent: m.Parent,
		Isolation: m.Isolation, CPUs: m.CPUs, MemoryBytes: m.MemoryBytes, DiskBytes: m.DiskBytes,
		SelfForks: m.SelfForks, SelfCheckpoints: m.SelfCheckpoints,
	}
}

func (a *api) describeSelf(w http.ResponseWriter, r request) error {
	jsonapi.Write(w, http.StatusOK, a.toSelf(r.caller().Info()))
	return nil
}

// forked answers a fork from inside, in the source and in each copy.
type forked struct {
	Role string `json:"role"`
	self
	Copies []forkedCopy `json:"copies,omitempty"`
}

type forkedCopy struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

func (a *api) forkSelf(w http.ResponseWriter, r request) error {
	var body struct {
		Names      []string `json:"names"`
		DiskOnly   bool     `json:"disk_only"`
		Checkpoint string   `json:"checkpoint"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if body.Checkpoint != "" {
		return fault.New(fault.Invalid, "a machine forks only as it is now; a checkpoint is forked from outside, with: roost fork NAME CHILD --checkpoint ID")
	}
	c := r.caller()
	if c.Repeated {
		if !c.MadeBy(body.Names) {
			return errInterrupted
		}
		jsonapi.Write(w, http.StatusCreated, forked{Role: "copy", self: a.toSelf(c.Info())})
		return nil
	}
	copies, err := c.Fork(r.Context(), a.Guard.Fork(r.principal, machine.ForkOptions{Names: body.Names, DiskOnly: body.DiskOnly}))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusCreated, forked{
		Role: "source", self: a.toSelf(c.Info()),
		Copies: jsonapi.Convert(copies, func(m machine.Info) forkedCopy { return forkedCopy{m.Name, a.urlOf(m)} }),
	})
	return nil
}

func (a *api) checkpointSelf(w http.ResponseWriter, r request) error {
	c := r.caller()
	options, err := readCheckpointOptions(r)
	if err != nil {
		return err
	}
	if c.Repeated {
		// A checkpoint with memory holds the process that is waiting for it.
		saved, restored := c.RestoredTo(r.Context())
		if !restored || !options.Memory || options.Comment != saved.Comment {
			return errInterrupted
		}
		writeLines(w, progress{Type: "complete", Data: "Restored to " + saved.ID, Time: time.Now().UTC(), Checkpoint: toCheckpoint(saved), Restored: true})
		return nil
	}
	made, err := c.CreateCheckpoint(r.Context(), options)
	if err != nil {
		return err
	}
	r.about(made.ID)
	writeCreated(w, made)
	return nil
}

func (a *api) deleteOwnCheckpoint(w http.ResponseWriter, r request) error {
	if err := r.caller().DeleteCheckpoint(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// restoreSelf answers only with a refusal, since a restore leaves nobody to tell.
func (a *api) restoreSelf(_ http.ResponseWriter, r request) error {
	_, err := r.caller().Restore(r.Context(), r.PathValue("id"))
	return err
}
