package machine

import (
	"fmt"
	"strconv"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

// announce turns the steps of machines' lives into the organizations' events.
func (mg *Manager) announce(c Change) {
	switch m := c.After; {
	case c.Destroyed && c.Before.Sandbox != nil:
		mg.announceEnd(c)
	case c.Destroyed:
		mg.emit(c.Before, "machine.destroyed", "the machine was destroyed", nil)
	case c.Created && m.Parent != "":
		mg.emit(m, "machine.forked", "the machine was forked from "+m.Parent, journal.Detail{"parent": m.Parent})
	case c.Created:
		mg.emit(m, "machine.created", "the machine was created from the image "+m.Image, journal.Detail{"image": m.Image, "isolation": m.Isolation})
	case c.Before.State != m.State:
		mg.emit(m, "machine."+string(m.State), fmt.Sprintf("the machine is %s, and was %s", m.State, c.Before.State),
			journal.Detail{"from": string(c.Before.State)})
	}
}

// announceCheckpoint says that a checkpoint was created or deleted.
func (m *machine) announceCheckpoint(c store.Checkpoint, verb string) {
	m.emit("checkpoint."+verb, "the checkpoint "+c.ID+" was "+verb,
		journal.Detail{"checkpoint": c.ID, "automatic": strconv.FormatBool(c.Automatic), "memory": strconv.FormatBool(c.Snapshot != "")})
}

func (m *machine) announceRestore(target, replaced store.Checkpoint) {
	m.announceCheckpoint(replaced, "created")
	m.emit("checkpoint.restored", fmt.Sprintf("the machine was restored to %s, and what it replaced is %s", target.ID, replaced.ID),
		journal.Detail{"checkpoint": target.ID, "undo": replaced.ID})
}
