// Package tcp publishes ports of machines on the host, as plain TCP.
//
// A published port has no authentication: whoever reaches it wakes the machine and
// talks to what listens there.
package tcp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

// maxPorts bounds the published ports of one machine.
const maxPorts = 64

// Server holds the listeners of all published ports.
type Server struct {
	machines     *machine.Manager
	log          *slog.Logger
	stopWatching func()
	workers      sync.WaitGroup

	// Lock order: changing, then mu, then a port's mu.
	changing sync.Mutex // held through a Publish or a Revoke
	mu       sync.Mutex
	ports    []*port
	closed   bool
}

// Start listens on the ports that are on record. One that is busy is reported, and
// tried again until it is free.
func Start(ctx context.Context, machines *machine.Manager, log *slog.Logger) (*Server, error) {
	records, err := machines.PublishedPorts(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the published ports: %w", err)
	}
	s := &Server{machines: machines, log: log}
	s.stopWatching = machines.Watch(func(change machine.Change) {
		if change.Destroyed {
			s.remove(func(p *port) bool { return p.MachineID == change.Before.ID })
		}
	})
	for _, record := range records {
		p := s.newPort(record)
		if err := p.listen(); err != nil {
			machines.ReportPort(record, err.Error())
		}
		s.add(p)
		s.serve(p)
	}
	return s, nil
}

// Close ends the listeners and their connections, and keeps the records.
func (s *Server) Close() {
	s.stopWatching()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.remove(func(*port) bool { return true })
	s.workers.Wait()
}

// Publish makes host lead to a port of the machine. If host's port is 0, a free one
// is chosen, and kept from then on.
func (s *Server) Publish(ctx context.Context, ref machine.Ref, guestPort int, host netip.AddrPort) (machine.PortStatus, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	info, err := s.machines.Get(ctx, ref)
	if err != nil {
		return machine.PortStatus{}, err
	}
	p := s.newPort(machine.PublishedPort{
		Machine: ref, MachineID: info.ID, Host: host, Port: guestPort, Created: time.Now().Truncate(time.Millisecond).UTC(),
	})
	if len(s.portsOf(info.ID)) >= maxPorts {
		return machine.PortStatus{}, fault.New(fault.Conflict, "%q has %d published ports, which is the limit; revoke one", ref.Name, maxPorts)
	}
	if err := s.checkFree(p); err != nil {
		return machine.PortStatus{}, err
	}
	if err := p.listen(); err != nil {
		return machine.PortStatus{}, err
	}
	p.Host = netip.AddrPortFrom(host.Addr(), p.boundPort())
	// The port is added first, so that a destroy either finds it or fails the record.
	s.add(p)
	if err := s.machines.RecordPort(context.WithoutCancel(ctx), p.PublishedPort); err != nil {
		s.remove(p.is)
		return machine.PortStatus{}, err
	}
	s.serve(p)
	return p.status(), nil
}

// checkFree looks among the records, since the kernel does not know of one that is
// waiting for its port.
func (s *Server) checkFree(p *port) error {
	for _, other := range s.find(func(other *port) bool { return other.Host.Port() == p.Host.Port() }) {
		switch a, b := other.Host.Addr(), p.Host.Addr(); {
		case other.MachineID == p.MachineID:
			return fault.New(fault.Conflict, "%s already leads to port %d of %q; to change that, first run: roost port revoke %[3]s %d",
				other.Host, other.Port, p.Machine.Name, p.Host.Port())
		case a == b || a.IsUnspecified() || b.IsUnspecified():
			return fault.New(fault.Conflict, "port %d of the host leads to another machine; choose another", p.Host.Port())
		}
	}
	return nil
}

// Revoke deletes a published port. Its listener and its connections are closed by
// the time that it returns.
func (s *Server) Revoke(ctx context.Context, ref machine.Ref, hostPort int) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	info, err := s.machines.Get(ctx, ref)
	if err != nil {
		return err
	}
	found := s.find(func(p *port) bool { return p.MachineID == info.ID && int(p.Host.Port()) == hostPort })
	if len(found) == 0 {
		return fault.New(fault.NotFound, "port %d of the host does not lead to %q; run: roost port list %[2]s", hostPort, ref.Name)
	}
	if err := s.machines.ForgetPort(context.WithoutCancel(ctx), found[0].PublishedPort); err != nil {
		return err
	}
	s.remove(found[0].is)
	return nil
}

// List returns a machine's published ports, in order of the host's port.
func (s *Server) List(ctx context.Context, ref machine.Ref) ([]machine.PortStatus, error) {
	info, err := s.machines.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	var list []machine.PortStatus
	for _, p := range s.portsOf(info.ID) {
		list = append(list, p.status())
	}
	slices.SortFunc(list, func(a, b machine.PortStatus) int { return cmp.Compare(a.Host.Port(), b.Host.Port()) })
	return list, nil
}

func (s *Server) portsOf(machineID string) []*port {
	return s.find(func(p *port) bool { return p.MachineID == machineID })
}

func (s *Server) find(matches func(*port) bool) (found []*port) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.ports {
		if matches(p) {
			found = append(found, p)
		}
	}
	return found
}

func (s *Server) add(p *port) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports = append(s.ports, p)
}

func (s *Server) serve(p *port) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		p.close()
	} else {
		s.workers.Go(p.run)
	}
}

// remove closes the ports that match, and waits for none of their goroutines.
func (s *Server) remove(matches func(*port) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports = slices.DeleteFunc(s.ports, func(p *port) bool {
		if !matches(p) {
			return false
		}
		p.close()
		return true
	})
}
