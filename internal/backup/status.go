package backup

import (
	"context"
	"errors"
	"time"

	"github.com/roostvm/roost/internal/machine"
)

// listPatience keeps a store that hangs from holding up the status that would say so.
const listPatience = 10 * time.Second

// Point is a recovery point.
type Point struct {
	Name  string    `json:"name"`
	Taken time.Time `json:"taken_at"`
}

func (names pointNames) points() []Point {
	points := []Point{}
	for _, name := range names {
		points = append(points, Point{string(name), name.taken()})
	}
	return points
}

// MachineStatus is how one machine stands.
type MachineStatus struct {
	Org         string    `json:"org"`
	Name        string    `json:"name"`
	Taken       time.Time `json:"taken_at,omitzero"`
	Changed     bool      `json:"changed"`
	Recoverable bool      `json:"recoverable"`
	Offloaded   bool      `json:"offloaded"`
	Failure     string    `json:"failure,omitempty"`
}

// Status is how the backups stand.
type Status struct {
	Location string `json:"object_store"`
	// Failure says why the database is not being backed up, or the store cannot be used.
	Failure string `json:"failure,omitempty"`
	// Points are as the bucket lists them, the oldest first.
	Points    []Point   `json:"recovery_points"`
	Collected time.Time `json:"collected_at,omitzero"`
	Machines  int       `json:"machines"`
	// Behind are the machines of which a recovery might not get everything.
	Behind []MachineStatus `json:"behind"`
	// Oldest is the machine whose backup is, if any has one.
	Oldest *MachineStatus `json:"oldest,omitempty"`
}

// Status works on any node, and also while the store is down.
func (k *Keeper) Status(ctx context.Context) (Status, error) {
	s := Status{Location: k.cfg.Location, Points: []Point{}, Behind: []MachineStatus{}}
	state, err := k.refresh(ctx)
	if err != nil {
		return s, err
	}
	if s.Failure = state.Failure; state.CollectedAt > 0 {
		s.Collected = time.UnixMilli(state.CollectedAt).UTC()
	}
	listing, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	names, _, err := ownPoints(listing, k.cfg.Archive, k.db)
	switch {
	case err == nil:
		s.Points = names.points()
	case listing.Err() != nil:
		s.Failure = "the object store does not answer"
	default:
		s.Failure = explain(err)
	}
	displaced := errors.Is(err, errNotOwner)
	err = k.eachMachine(ctx, func(m MachineStatus) {
		m.Recoverable = m.Recoverable && !displaced
		if s.Machines++; m.Changed || !m.Recoverable || m.Failure != "" {
			s.Behind = append(s.Behind, m)
		}
		if !m.Taken.IsZero() && (s.Oldest == nil || m.Taken.Before(s.Oldest.Taken)) {
			s.Oldest = &m
		}
	})
	return s, err
}

func (k *Keeper) eachMachine(ctx context.Context, visit func(MachineStatus)) error {
	orgs, err := k.db.Read.MeteredOrgs(ctx)
	if err != nil {
		return err
	}
	for _, org := range orgs {
		for page, after := (machine.Page{More: true}), ""; page.More; {
			if page, err = k.cfg.Machines.List(ctx, org, machine.ListOptions{After: after}); err != nil {
				return err
			}
			for _, info := range page.Machines {
				after = info.Name
				b := k.cfg.Machines.BackupStatus(ctx, info)
				visit(MachineStatus{org, info.Name, b.Taken, b.Changed, b.Recoverable, b.Offloaded, b.Failure})
			}
		}
	}
	return nil
}
