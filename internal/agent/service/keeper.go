package service

import (
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

const (
	maxBackoff = 30 * time.Second
	// steady is the length of a run after which the backoff starts over.
	steady = 10 * time.Second
)

// keeper runs one definition again and again, from a start until a stop. The
// keepers of a service follow each other, so two never have a process at once.
type keeper struct {
	supervisor *Supervisor
	service    *service
	command    wire.Command
	halt       chan struct{} // closed when it is to stop
	done       chan struct{} // closed when it has

	// The supervisor's mu guards these.
	previous *keeper // nil once that is done
	run      *run    // the present one, or the next
	grace    time.Duration
	failed   time.Time
	hurry    chan struct{} // non-nil during a backoff, which closing it ends
}

// keepLocked starts a service that is not kept. Those that it needs go first.
func (s *Supervisor) keepLocked(svc *service) {
	k := &keeper{
		supervisor: s, service: svc, command: command(svc.definition),
		halt: make(chan struct{}), done: make(chan struct{}), run: newRun(),
	}
	if svc.keeper != nil && !isClosed(svc.keeper.done) {
		k.previous = svc.keeper
	} else {
		svc.state = wire.ServiceState{Status: wire.ServiceStarting}
	}
	var needs []*run
	for _, name := range svc.definition.Needs {
		if need := s.lookupLocked(name); need != nil && need.kept() {
			needs = append(needs, need.keeper.run)
		}
	}
	svc.keeper = k
	go k.keep(k.previous, k.run, needs)
}

func (k *keeper) halted() bool { return isClosed(k.halt) }

// haltLocked has the keeper end its process, with SIGKILL after grace. It may be
// repeated, and the grace that ends first counts.
func (k *keeper) haltLocked(grace time.Duration) {
	if isClosed(k.done) {
		return
	}
	if k.previous != nil {
		k.previous.haltLocked(grace)
	}
	if !k.halted() {
		close(k.halt)
		k.grace = grace
		if k.previous == nil {
			k.service.state.Status, k.service.state.NextRestart = wire.ServiceStopping, time.Time{}
			k.service.journal.publish(wire.ServiceEvent{Type: wire.ServiceEventStopping, Time: time.Now()})
		}
	}
	k.grace = min(k.grace, grace)
	k.run.terminateLocked(grace)
}

// hurryLocked ends a backoff, if there is one.
func (k *keeper) hurryLocked() {
	if k.hurry != nil {
		close(k.hurry)
		k.hurry = nil
	}
}

func (k *keeper) locked(f func(state *wire.ServiceState)) {
	k.supervisor.mu.Lock()
	defer k.supervisor.mu.Unlock()
	f(&k.service.state)
}

func (k *keeper) keep(previous *keeper, r *run, needs []*run) {
	if previous != nil {
		<-previous.done
		k.locked(func(state *wire.ServiceState) {
			k.previous, *state = nil, wire.ServiceState{Status: wire.ServiceStarting}
		})
	}
	for _, need := range needs {
		need.awaitSettled(k.halt)
	}
	var last wire.ServiceEvent
	for backoff := time.Duration(0); !k.halted(); {
		var reason string
		if last, reason = k.runOnce(r); k.halted() {
			break
		}
		if r.process != nil && time.Since(r.started) >= steady {
			backoff = 0
		}
		backoff = max(k.supervisor.config.Backoff, min(2*backoff, maxBackoff))
		r = k.rest(r, last, reason, backoff)
	}
	k.locked(func(state *wire.ServiceState) {
		*state = wire.ServiceState{Status: wire.ServiceStopped, Restarts: state.Restarts}
		k.service.journal.publish(wire.ServiceEvent{Type: wire.ServiceEventStopped, Time: time.Now(), ExitCode: last.ExitCode})
		r.end()
		close(k.done)
	})
}

// runOnce runs the program until it and its descendants are gone, and says how
// it ended: as an event, and in words.
func (k *keeper) runOnce(r *run) (wire.ServiceEvent, string) {
	config, journal := k.supervisor.config, k.service.journal
	process, output, err := spawn(config, k.command)
	if err != nil {
		return wire.ServiceEvent{Type: wire.ServiceEventError, Time: time.Now(), Data: err.Error()}, err.Error()
	}
	k.locked(func(state *wire.ServiceState) {
		r.process, r.started = process, time.Now()
		*state = wire.ServiceState{Status: wire.ServiceRunning, PID: process.PID, Started: r.started, Restarts: state.Restarts}
		journal.publish(wire.ServiceEvent{Type: wire.ServiceEventStarted, Time: r.started})
		close(r.begun)
		if k.halted() {
			state.Status = wire.ServiceStopping
			r.terminateLocked(k.grace)
		}
	})
	output.record(journal)
	result := process.Wait()
	k.locked(func(state *wire.ServiceState) {
		if state.PID = 0; !k.halted() {
			r.terminateLocked(orphanGrace)
		}
		r.exited = true
	})
	r.terminating.Wait()
	output.finish()
	process.Release()

	reason := fmt.Sprintf("exited with status %d", result.Code)
	if result.Exceeded != "" {
		reason += " after the machine ran out of " + string(result.Exceeded)
	}
	return wire.ServiceEvent{Type: wire.ServiceEventExit, Time: time.Now(), ExitCode: result.Code}, reason
}

// rest reports a failure, waits out the backoff, and returns the next run.
func (k *keeper) rest(failed *run, failure wire.ServiceEvent, reason string, backoff time.Duration) *run {
	k.service.journal.remark(note("%s; starting again in %s", reason, backoff))
	next, hurry := newRun(), make(chan struct{})
	k.locked(func(state *wire.ServiceState) {
		k.run, k.failed, k.hurry = next, time.Now(), hurry
		*state = wire.ServiceState{Status: wire.ServiceFailed, Error: reason, Restarts: state.Restarts, NextRestart: k.failed.Add(backoff)}
		k.service.journal.publish(failure)
		failed.end()
	})
	// A jump of the clock only shortens the wait, which has passed in the world outside.
	select {
	case <-time.After(backoff):
	case <-hurry:
	case <-k.halt:
		return next
	}
	k.locked(func(state *wire.ServiceState) {
		k.hurry, *state = nil, wire.ServiceState{Status: wire.ServiceStarting, Restarts: state.Restarts + 1}
	})
	return next
}
