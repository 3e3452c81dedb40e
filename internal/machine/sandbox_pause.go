package machine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

// leastAfterWake is the shortest timeout of a sandbox that is resumed without one.
const leastAfterWake = 5 * time.Minute

// heldError is the refusal to run a sandbox that is paused.
type heldError struct{ error }

func (e heldError) Unwrap() error { return e.error }

func errHeld(ref Ref) error {
	return heldError{fault.New(fault.Conflict, "%q is a paused sandbox, which use does not wake; resume it with Sandbox.connect, or run: roost wake %[1]s", ref.Name)}
}

// IsHeld reports whether err says that a sandbox is paused.
func IsHeld(err error) bool {
	_, ok := errors.AsType[heldError](err)
	return ok
}

// held needs no turn.
func (m *machine) held() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.row.Held
}

// due reports whether the machine is a sandbox whose timeout has passed.
func due(row store.Machine) bool {
	return row.Sandbox != "" && !row.Held && time.Now().UnixMilli() >= row.Deadline
}

// PauseSandbox hibernates a sandbox, or without memory stops it, and holds it so. If that
// fails, the sandbox goes on as it was. For one that is held already, the error IsHeld.
func (mg *Manager) PauseSandbox(ctx context.Context, ref Ref, memory bool) (Info, error) {
	return mg.inSandbox(ctx, ref, func(ctx context.Context, m *machine, before Sandbox) error {
		if before.Held {
			return errHeld(m.ref)
		}
		wasRunning := m.state() == Running
		if err := m.hold(ctx, before); err != nil {
			return err
		}
		err := m.putAway(ctx, memory)
		if err == nil {
			m.announcePause("request", "the sandbox was paused on request")
			return nil
		}
		// Its owner has asked to keep it, and may not be there to try again.
		before.Spared = !before.AutoPause
		m.follow(ctx, withSandbox(m.row, before))
		if wasRunning {
			m.tidy(m.wakeWhenAllowed(ctx))
		}
		return m.explainObstacle(err, "cannot be paused with its memory, and goes on running", "pause it without its memory")
	})
}

// hold comes before the save, so that a server that dies in it leaves a sandbox that is
// paused, and not one that is overdue. It lets short requests finish.
func (m *machine) hold(ctx context.Context, s Sandbox) error {
	m.stopAdmitting()
	s.Held, s.Deadline = true, time.Now()
	if err := m.saveSandbox(ctx, s); err != nil {
		return err
	}
	m.awaitRequests(drainTimeout)
	return nil
}

// putAway leaves a held machine without a runtime. Whatever was attached to it ends,
// since nothing would wake it for them.
func (m *machine) putAway(ctx context.Context, memory bool) error {
	if !memory {
		return m.stop(ctx)
	}
	if err := m.hibernate(ctx); err != nil {
		return err
	}
	m.dropLink()
	return nil
}

func (m *machine) announcePause(reason, message string) {
	m.emit("sandbox.paused", message, journal.Detail{"sandbox": sandboxOf(m.row).ID, "reason": reason, "memory": fmt.Sprint(m.state() != Stopped)})
}

// ExpireSandbox does what a sandbox's deadline calls for, if by its turn that has still
// passed. It also finishes a pause that has left the memory in RAM.
func (mg *Manager) ExpireSandbox(ctx context.Context, ref Ref) error {
	_, err := mg.inSandbox(ctx, ref, func(ctx context.Context, m *machine, s Sandbox) error {
		switch {
		case s.Held:
			return m.keepAway(ctx, true)
		case !due(m.row):
			return nil
		case !s.PausesAtDeadline():
			return m.destroy(ctx, true)
		}
		if err := m.hold(ctx, s); err != nil {
			return err
		}
		defer m.announcePause("timeout", "the sandbox was paused, because its timeout passed")
		return m.keepAway(ctx, s.Spared || !s.AutoPauseDiskOnly)
	})
	return err
}

// keepAway is putAway for those who cannot be told of a failure. The machine is then
// frozen in RAM, which loses nothing and runs nothing.
func (m *machine) keepAway(ctx context.Context, memory bool) error {
	err := m.putAway(ctx, memory)
	if err == nil || m.run == nil {
		return err
	}
	cause := "its memory could not be saved"
	if o, ok := errors.AsType[*obstacleError](err); ok {
		cause = o.cause
	} else if fault.KindOf(err) != fault.Internal {
		cause = "there is no room to save it"
	}
	if m.run.obstacles.told != cause {
		m.run.obstacles.told = cause
		m.event(ctx, eventCannotHibernate, err, "the paused sandbox stays in RAM, with nothing lost, because "+cause)
	}
	if m.state() == Running {
		return m.pause(ctx)
	}
	return nil
}

// ResumeSandbox leaves a sandbox running. prepare changes its record first, in its turn,
// and must give one that is held a new deadline. Without memory, a held one boots from
// its disk. If the resume fails, it stays paused.
func (mg *Manager) ResumeSandbox(ctx context.Context, ref Ref, memory bool, prepare func(*Sandbox) error) (Info, error) {
	return mg.inSandbox(ctx, ref, func(ctx context.Context, m *machine, s Sandbox) error {
		if err := prepare(&s); err != nil {
			return err
		}
		if s.Held = m.row.Held; s.Held {
			return m.release(ctx, s, memory, "connect")
		}
		if err := m.saveSandbox(ctx, s); err != nil {
			return err
		}
		return m.wake(ctx)
	})
}

// release ends a hold. The wake commits a record that spares the sandbox, so that a server
// that dies in it, with nobody told of the resume, does not go on to kill what was paused.
func (m *machine) release(ctx context.Context, s Sandbox, memory bool, reason string) error {
	held, left := m.row, time.Until(s.Deadline)
	s.Held = false
	spared := s
	spared.Spared, spared.Deadline = true, time.Now().Add(max(left, leastAfterWake))
	waking := withSandbox(held, spared)
	m.publish(waking)
	var err error
	if memory {
		err = m.wake(ctx)
	} else {
		err = m.restart(ctx)
	}
	switch {
	case err != nil && m.row == waking: // it was refused, and nothing has been written
		m.publish(held)
		return err
	case err != nil:
		m.follow(ctx, withSandbox(m.row, *sandboxOf(held)))
		return err
	}
	s.Deadline = time.Now().Add(left)
	m.tidy(m.saveQuickly(ctx, withSandbox(m.row, s))) // if it fails, the sandbox stays spared
	m.emit("sandbox.resumed", "the sandbox was resumed", journal.Detail{"sandbox": s.ID, "reason": reason})
	return nil
}

// wakeForUse resumes a held sandbox only if it resumes by itself, and has memory to resume.
func (m *machine) wakeForUse(ctx context.Context) error {
	if !m.row.Held {
		return m.wake(ctx)
	}
	s := *sandboxOf(m.row)
	if !s.AutoResume || m.state() == Stopped {
		return errHeld(m.ref)
	}
	s.Deadline = time.Now().Add(max(s.Timeout, leastAfterWake))
	return m.release(ctx, s, true, "use")
}

// wakeOnRequest is a user's look into a paused sandbox, which must not lead to its end.
func (m *machine) wakeOnRequest(ctx context.Context) error {
	if !m.row.Held {
		return m.wake(ctx)
	}
	s := *sandboxOf(m.row)
	s.Spared, s.Deadline = true, time.Now().Add(max(s.Timeout, leastAfterWake))
	return m.release(ctx, s, true, "wake")
}
