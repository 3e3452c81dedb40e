package machine

import (
	"context"

	"github.com/roostvm/roost/internal/store"
)

func (m *machine) followAlarms(*link) {}

func (m *machine) beforeSleep(context.Context) {}

func (m *machine) stoppedOnRequest(*store.Machine) {}

func (mg *Manager) watchAlarms() {}

type alarm struct{}

func (m *machine) heldForCron() bool { return false }
