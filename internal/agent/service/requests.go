package service

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// replaceGrace is the time between SIGTERM and SIGKILL for a service that is
	// restarted, redefined or deleted.
	replaceGrace = 10 * time.Second
	// requestBackoff is how long a failed service rests before a request for the
	// machine's URL can start it.
	requestBackoff = time.Second
)

var errClosed = errno.New(unix.EBUSY, "the machine is shutting down")

// Put defines a service and starts it as Start does. One that runs is restarted
// only if its definition has changed.
func (s *Supervisor) Put(name string, d wire.ServiceDefinition, follow time.Duration) (*Feed, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if err := checkDefinition(d); err != nil {
		return nil, err
	}
	s.Boot()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	err := s.checkFitLocked(name, d)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if err = s.store.write(name, d); err == nil {
		err = s.store.unmarkStopped(name) // which may be left from an earlier service of this name
	}
	if err != nil {
		return nil, errDisk("save", name, err)
	}
	s.mu.Lock()
	svc := s.addLocked(name)
	changed := !bytes.Equal(encode(svc.definition), encode(d))
	svc.stored = stored{name: name, definition: d}
	s.mu.Unlock()
	return s.start(svc, changed, follow)
}

// Start starts a service, after all that it needs, unless it is running. The feed
// ends when the program has run for follow, or has failed.
func (s *Supervisor) Start(name string, follow time.Duration) (*Feed, error) {
	return s.startNamed(name, false, follow)
}

// Restart is Start, after a stop if the service is running.
func (s *Supervisor) Restart(name string, follow time.Duration) (*Feed, error) {
	return s.startNamed(name, true, follow)
}

func (s *Supervisor) startNamed(name string, replace bool, follow time.Duration) (*Feed, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	svc, err := s.find(name)
	if err != nil {
		return nil, err
	}
	if svc.damage != nil {
		return nil, errno.New(unix.EBUSY, "%v", svc.damage)
	}
	return s.start(svc, replace, follow)
}

// start expects changing to be held.
func (s *Supervisor) start(svc *service, replace bool, follow time.Duration) (*Feed, error) {
	s.mu.Lock()
	order := slices.Concat(s.layersLocked(svc)...)
	s.mu.Unlock()
	order = slices.DeleteFunc(order, func(svc *service) bool { return svc.damage != nil })
	for _, each := range order {
		if each.stopped {
			if err := s.store.unmarkStopped(each.name); err != nil {
				return nil, errDisk("start", each.name, err)
			}
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	feed := svc.journal.subscribe()
	if replace && svc.kept() {
		svc.keeper.haltLocked(replaceGrace)
	}
	for _, each := range order {
		if each.stopped = false; each.kept() {
			each.keeper.hurryLocked()
		} else {
			s.keepLocked(each)
		}
	}
	r := svc.keeper.run
	if r.process != nil {
		feed.push(wire.ServiceEvent{Type: wire.ServiceEventStarted, Time: r.started})
	}
	go feed.finishWith(r, follow)
	return feed, nil
}

// Stop ends a service and its descendants, with SIGKILL after grace, and keeps it
// from starting at boot. The feed ends when they are gone.
func (s *Supervisor) Stop(name string, grace time.Duration) (*Feed, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	svc, err := s.find(name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	k := svc.keeper
	s.mu.Unlock()
	if k == nil || isClosed(k.done) {
		return nil, errNotRunning(name)
	}
	// Whatever is wrong with the disk must not keep the process running.
	unmarked := s.store.markStopped(name)

	s.mu.Lock()
	defer s.mu.Unlock()
	svc.stopped = true
	feed := svc.journal.subscribe()
	if unmarked != nil {
		feed.push(note("the stop could not be saved, so the service will start at the next boot: %v", unmarked))
	}
	k.haltLocked(grace)
	go func() {
		<-k.done
		feed.finish()
	}()
	return feed, nil
}

// Delete forgets a service that no other needs, and waits until it has stopped.
// Its log stays.
func (s *Supervisor) Delete(name string) error {
	svc, k, err := s.undefine(name)
	if err != nil {
		return err
	}
	if k != nil {
		<-k.done
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if svc.deleted && svc.keeper == k && s.services[name] == svc { // or it was defined again
		delete(s.services, name)
		svc.journal.finishFeeds()
	}
	return nil
}

func (s *Supervisor) undefine(name string) (*service, *keeper, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	svc, err := s.find(name)
	if err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	err = s.checkUnneededLocked(name)
	s.mu.Unlock()
	if err != nil {
		return nil, nil, err
	}
	if err := s.store.remove(name); err != nil {
		return nil, nil, errDisk("delete", name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if svc.deleted = true; svc.keeper != nil {
		svc.keeper.haltLocked(replaceGrace)
	}
	return svc, svc.keeper, nil
}

// Signal signals a service's own process. Its children are left out, since the
// SIGHUP that makes a server reload would end its workers.
func (s *Supervisor) Signal(name, signalName string) error {
	signal, err := proc.ParseSignal(signalName)
	if err != nil {
		return err
	}
	svc, err := s.find(name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if svc.state.PID == 0 || unix.Kill(svc.state.PID, signal) != nil {
		return errNotRunning(name)
	}
	return nil
}

// HTTP returns the service that has an HTTP port, and sets it off if it is not
// running. It does not wait for the program.
func (s *Supervisor) HTTP() (wire.HTTPService, error) {
	s.Boot()
	s.mu.Lock()
	all := s.definedLocked()
	i := slices.IndexFunc(all, func(svc *service) bool { return svc.definition.HTTPPort != 0 })
	if i < 0 {
		s.mu.Unlock()
		return wire.HTTPService{}, nil
	}
	svc := all[i]
	found, kept := wire.HTTPService{Name: svc.name, Port: svc.definition.HTTPPort}, svc.kept()
	if kept && time.Since(svc.keeper.failed) >= requestBackoff {
		svc.keeper.hurryLocked()
	}
	s.mu.Unlock()
	if kept {
		return found, nil
	}
	feed, err := s.Start(found.Name, 0)
	if err != nil {
		return wire.HTTPService{}, err
	}
	feed.Close()
	return found, nil
}

func errNotRunning(name string) error {
	return errno.New(unix.EBUSY, "service %q is not running", name)
}

func errDisk(action, name string, err error) error {
	return errno.Wire(fmt.Errorf("cannot %s service %q in %s: %w", action, name, definitionDir, cause(err)))
}
