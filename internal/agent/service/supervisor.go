// Package service keeps a machine's services running: it starts them at boot in
// the order of their needs, starts them again when they end, and logs what they
// print. While they are quiet it does nothing, so the machine can fall asleep.
package service

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// DefaultBackoff is the wait before a first restart. It doubles up to maxBackoff.
	DefaultBackoff = 250 * time.Millisecond
	// DefaultLogSize is the size at which a log is rotated.
	DefaultLogSize = 8 << 20

	// bootPatience is how long after a boot a question waits for the services to start.
	bootPatience = 2 * time.Second
	// shutdownGrace is what all services together get at a shutdown.
	shutdownGrace = 5 * time.Second
	// killPatience is how long a shutdown waits for a killed service.
	killPatience = time.Second
)

// Config is what a Supervisor needs.
type Config struct {
	// Root goes before every path. It is empty in a guest.
	Root string
	// User returns who services run as.
	User func() account.User
	// Spawn starts a program with the given standard streams.
	Spawn func(wire.Command, account.User, [3]int) (*proc.Process, error)
	// Backoff and LogSize have defaults. The longest line must fit in LogSize.
	Backoff time.Duration
	LogSize int64
}

// Supervisor owns the services of one boot. Its errors are fit for the host.
type Supervisor struct {
	config Config
	store  store
	booted sync.Once
	// underway is closed when the boot's services have begun, or after bootPatience.
	underway chan struct{}

	// changing is held from the check of a change until it is on the disk and in
	// effect, but never while a process is waited for.
	changing sync.Mutex

	// mu is taken after changing, and never held while the disk is used. It also
	// guards the fields of services and keepers.
	mu       sync.Mutex
	services map[string]*service
	closed   bool
}

type service struct {
	stored
	journal *journal
	// deleted is set on one that is kept only until its process has ended.
	deleted bool
	keeper  *keeper // the latest; nil before the first start
	state   wire.ServiceState
}

// kept reports whether the service is running, or will be without a request.
func (svc *service) kept() bool { return svc.keeper != nil && !svc.keeper.halted() }

// New returns a supervisor that has yet to read the disk.
func New(config Config) *Supervisor {
	config.Backoff = cmp.Or(config.Backoff, DefaultBackoff)
	config.LogSize = cmp.Or(config.LogSize, DefaultLogSize)
	return &Supervisor{
		config: config, store: store(config.Root + definitionDir),
		underway: make(chan struct{}), services: map[string]*service{},
	}
}

// Boot reads the definitions and sets off every service that is not stopped. It
// does so once, and requests wait for it.
func (s *Supervisor) Boot() {
	s.booted.Do(func() {
		all := s.store.load()
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, found := range all {
			svc := s.addLocked(found.name)
			if svc.stored = found; found.damage != nil {
				svc.state = wire.ServiceState{Status: wire.ServiceFailed, Error: found.damage.Error()}
			}
		}
		var first []*run
		for _, svc := range slices.Concat(s.layersLocked(s.definedLocked()...)...) {
			if !svc.stopped && svc.damage == nil && !s.closed {
				s.keepLocked(svc)
				first = append(first, svc.keeper.run)
			}
		}
		go s.watchBoot(first)
	})
}

func (s *Supervisor) watchBoot(first []*run) {
	defer close(s.underway)
	late := time.After(bootPatience)
	for _, r := range first {
		select {
		case <-r.begun:
		case <-late:
			return
		}
	}
}

// awaitBoot keeps the question that booted a machine from finding every service
// still starting.
func (s *Supervisor) awaitBoot() {
	s.Boot()
	<-s.underway
}

// Woke makes the restarts that fell due while the machine slept. A VM's timers
// stand still meanwhile.
func (s *Supervisor) Woke() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, svc := range s.services {
		if svc.kept() && time.Now().Round(0).After(svc.state.NextRestart) {
			svc.keeper.hurryLocked()
		}
	}
}

// Shutdown stops each service before those that it needs, and all within a few
// seconds. They start again at the next boot.
func (s *Supervisor) Shutdown() {
	s.mu.Lock()
	s.closed = true
	layers := s.layersLocked(s.definedLocked()...)
	s.mu.Unlock()

	deadline := time.Now().Add(shutdownGrace)
	for i, layer := range slices.Backward(layers) {
		// What one layer leaves unused goes to those below, where the databases are.
		grace := max(0, time.Until(deadline)) / time.Duration(i+1)
		if !s.haltAll(layer, grace, grace) {
			// Not even SIGKILL ends a process that writes to a frozen disk.
			s.haltAll(layer, 0, min(killPatience, time.Until(deadline)+killPatience))
		}
	}
}

// haltAll stops services, and reports whether they were gone within patience.
func (s *Supervisor) haltAll(services []*service, grace, patience time.Duration) bool {
	var keepers []*keeper
	s.mu.Lock()
	for _, svc := range services {
		if svc.keeper != nil {
			svc.keeper.haltLocked(grace)
			keepers = append(keepers, svc.keeper)
		}
	}
	s.mu.Unlock()
	late := time.After(patience)
	for _, k := range keepers {
		select {
		case <-k.done:
		case <-late:
			return false
		}
	}
	return true
}

// List describes the services, in order of name.
func (s *Supervisor) List() []wire.Service {
	s.awaitBoot()
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []wire.Service
	for _, svc := range s.definedLocked() {
		list = append(list, svc.describeLocked())
	}
	return list
}

// Get describes one service.
func (s *Supervisor) Get(name string) (wire.Service, error) {
	s.awaitBoot()
	s.mu.Lock()
	defer s.mu.Unlock()
	svc := s.lookupLocked(name)
	if svc == nil {
		return wire.Service{}, errNoService(name)
	}
	return svc.describeLocked(), nil
}

// Logs gives the last lines of a service's log, all of them if lines is negative,
// and then what happens during follow. A deleted service's log can still be read.
func (s *Supervisor) Logs(name string, lines int, follow time.Duration) (*Feed, error) {
	j := s.journalOf(name)
	if svc, err := s.find(name); err == nil {
		j = svc.journal
	} else if follow = 0; checkName(name) != nil || !j.file.exists() {
		return nil, err
	}
	feed, err := j.replay(lines)
	if err != nil {
		return nil, err
	}
	go feed.finishAfter(follow, nil)
	return feed, nil
}

func (svc *service) describeLocked() wire.Service {
	return wire.Service{Name: svc.name, Definition: svc.definition, State: svc.state}
}

func (s *Supervisor) journalOf(name string) *journal {
	return &journal{file: logFile{path: s.config.Root + wire.ServiceLog(name), limit: s.config.LogSize}}
}

// addLocked returns the service of that name, which it makes if need be.
func (s *Supervisor) addLocked(name string) *service {
	svc := s.services[name]
	if svc == nil {
		svc = &service{stored: stored{name: name}, journal: s.journalOf(name), state: wire.ServiceState{Status: wire.ServiceStopped}}
		s.services[name] = svc
	}
	svc.deleted = false
	return svc
}

func (s *Supervisor) find(name string) (*service, error) {
	s.Boot()
	s.mu.Lock()
	defer s.mu.Unlock()
	if svc := s.lookupLocked(name); svc != nil {
		return svc, nil
	}
	return nil, errNoService(name)
}

func (s *Supervisor) lookupLocked(name string) *service {
	if svc := s.services[name]; svc != nil && !svc.deleted {
		return svc
	}
	return nil
}

// definedLocked lists the services in order of name.
func (s *Supervisor) definedLocked() []*service {
	all := slices.SortedFunc(maps.Values(s.services), func(a, b *service) int { return cmp.Compare(a.name, b.name) })
	return slices.DeleteFunc(all, func(svc *service) bool { return svc.deleted })
}

func errNoService(name string) error {
	return &wire.Error{Code: wire.CodeNoService, Message: fmt.Sprintf("there is no service %.80q", name)}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
