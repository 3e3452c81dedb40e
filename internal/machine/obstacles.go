package machine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/wire"
)

const eventCannotHibernate = "cannot_hibernate"

// clearTimeout is how long a guest gets to stop an idle Docker daemon.
const clearTimeout = time.Minute

// obstacleNotes are what is known of the things that a gVisor run's snapshot would
// lose. They change in a turn.
type obstacleNotes struct {
	// atPause is the guest's answer from just before it was paused, if it has not
	// run since. It spares most paused machines from running before a save.
	atPause *wire.Obstacles
	// told is the cause in the last event.
	told string
}

// obstacleError says what keeps a machine's memory from being saved, and how to
// remove that.
type obstacleError struct{ cause, remedy string }

func (e *obstacleError) Error() string { return e.cause }

// obstacleIn returns nil if there is none that the agent cannot clear.
func obstacleIn(o wire.Obstacles) error {
	switch {
	case o.Containers > 0:
		return &obstacleError{"Docker containers are running, and gVisor cannot save their network", "stop the containers"}
	case o.DockerBusy:
		return &obstacleError{"Docker is at work for a client, and gVisor cannot save its network", "let that command end"}
	case o.Interface != "":
		return &obstacleError{fmt.Sprintf("gVisor cannot save the network interface %.15q", o.Interface), "delete the interface"}
	}
	return nil
}

// explainObstacle words an obstacle for the user. Other errors pass.
func (m *machine) explainObstacle(err error, refusal, alternative string) error {
	if o, ok := errors.AsType[*obstacleError](err); ok {
		return fault.New(fault.Conflict, "%q %s: %s; %s, or %s", m.ref.Name, refusal, o.cause, o.remedy, alternative)
	}
	return err
}

// askObstacles needs a guest that runs.
func (m *machine) askObstacles(ctx context.Context, limit time.Duration, query wire.ObstacleQuery) (found wire.Obstacles, err error) {
	err = m.run.ask(ctx, limit, func(ctx context.Context) (err error) {
		found, err = m.link.agent.Obstacles(ctx, query)
		return err
	})
	return found, err
}

// noteObstacles comes last before a running machine is paused.
func (m *machine) noteObstacles(ctx context.Context) {
	if m.run.boundary.Virtual {
		return
	}
	if found, err := m.askObstacles(ctx, reportTimeout, wire.ObstacleQuery{}); err == nil {
		m.run.obstacles.atPause = &found
	}
}

// clearObstacles readies a live machine for a save of its memory, or returns an
// obstacleError. A paused one runs for the moment that this takes, if it must.
func (m *machine) clearObstacles(ctx context.Context) (err error) {
	r := m.run
	if r.boundary.Virtual {
		return nil
	}
	if m.state() == Paused {
		if known := r.obstacles.atPause; known != nil && (!known.Clearable || obstacleIn(*known) != nil) {
			return obstacleIn(*known)
		}
		if r.starved.Load() {
			return errStarved(m.ref)
		}
		defer func() {
			m.noteObstacles(ctx)
			err = errors.Join(err, r.pause(ctx))
		}()
		if err := m.resumeRun(ctx); err != nil {
			return err
		}
	}
	found, err := m.askObstacles(ctx, runtimeTimeout, wire.ObstacleQuery{})
	if err != nil {
		// A guest whose agent is stuck can still be saved, and most have no obstacle.
		m.log.Warn("the guest did not say whether it can be saved", "error", err)
		return nil
	}
	if !found.Clearable || obstacleIn(found) != nil {
		return obstacleIn(found)
	}
	if found, err = m.askObstacles(ctx, clearTimeout, wire.ObstacleQuery{Clear: true}); err != nil {
		m.log.Warn("the guest did not stop Docker", "error", err)
	}
	if err == nil && (!found.Clearable || obstacleIn(found) != nil) {
		return obstacleIn(found)
	}
	return &obstacleError{"Docker did not stop, and gVisor cannot save its network", "try again"}
}

// resumeRun lets the guest run, which outdates what it said before its pause.
func (m *machine) resumeRun(ctx context.Context) error {
	m.run.obstacles.atPause = nil
	return m.run.resume(ctx)
}

// hibernateIdle leaves a machine with an obstacle paused, and says so once.
func (m *machine) hibernateIdle(ctx context.Context) error {
	err := m.hibernate(ctx)
	o, ok := errors.AsType[*obstacleError](err)
	if !ok {
		return err
	}
	if notes := &m.run.obstacles; notes.told != o.cause {
		notes.told = o.cause
		m.event(ctx, eventCannotHibernate, nil, "the machine stays paused, with its memory in use, because "+o.cause)
	}
	return nil
}

// hibernateOrStop leaves the machine without a runtime.
func (m *machine) hibernateOrStop(ctx context.Context) error {
	err := m.sleepOnRequest(ctx, m.hibernate)
	if o, ok := errors.AsType[*obstacleError](err); ok {
		m.event(ctx, eventCannotHibernate, nil, "the machine is shut down instead of hibernated, and keeps its disk, because "+o.cause)
	} else if err != nil {
		m.log.Warn("cannot hibernate, so stopping", "error", err)
	} else {
		return nil
	}
	return m.stopUnasked(ctx)
}
