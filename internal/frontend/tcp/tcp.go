// Package tcp publishes ports of machines on the host, as plain TCP.
//
// A published port has no authentication: whoever reaches it wakes the machine and
// talks to what listens there. In a cluster it listens on every node that serves the API.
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

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/machine"
)

// maxPorts bounds the published ports of one machine.
const maxPorts = 64

// Server holds the listeners of all published ports.
type Server struct {
	machines     *machine.Manager
	cluster      *cluster.Cluster // nil on a single host
	router       *forward.Router
	log          *slog.Logger
	stopWatching func()
	workers      sync.WaitGroup
	running      context.Context // ends under mu
	stop         context.CancelFunc

	// Lock order: changing, then mu, then a port's mu.
	changing sync.Mutex // held through a change of the ports, but for a destroy's
	mu       sync.Mutex
	ports    []*port
}

// Start listens on the ports that are on record. One that is busy is reported, and
// tried again until it is free.
func Start(ctx context.Context, machines *machine.Manager, c *cluster.Cluster, rt *forward.Router, log *slog.Logger) (*Server, error) {
	s := &Server{machines: machines, cluster: c, router: rt, log: log}
	s.running, s.stop = context.WithCancel(context.Background())
	s.stopWatching = machines.Watch(func(change machine.Change) {
		if !change.Destroyed {
			return
		}
		if s.remove(func(p *port) bool { return p.MachineID == change.Before.ID }) && c != nil {
			s.spawn(func() { s.survey(s.running, change.Before.ID) })
		}
	})
	if err := s.load(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("load the published ports: %w", err)
	}
	if c != nil {
		s.serveNodes()
	}
	return s, nil
}

// listens is false on a worker, which has its machines' ports only for other nodes' connections.
func (s *Server) listens() bool { return s.cluster.Self().Role.ServesAPI() }

// load makes the ports agree with the records.
func (s *Server) load(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	records, err := s.machines.PublishedPorts(ctx, s.cluster != nil && s.listens())
	if err != nil {
		return err
	}
	missing := map[machine.PublishedPort]bool{}
	for _, record := range records {
		missing[record] = true
	}
	s.remove(func(p *port) bool {
		recorded := missing[p.PublishedPort]
		delete(missing, p.PublishedPort)
		return !recorded
	})
	for _, record := range records {
		if !missing[record] {
			continue
		}
		p := s.newPort(record)
		if s.add(p); !s.listens() {
			continue
		}
		if err := p.listen(); err != nil {
			s.spawn(func() { p.report(err.Error()) })
		}
		s.serve(p)
	}
	return nil
}

// Close ends the listeners and their connections, and keeps the records.
func (s *Server) Close() {
	s.stopWatching()
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.remove(func(*port) bool { return true })
	s.workers.Wait()
}

// Publish makes host lead to a port of the machine. If host's port is 0, a free one
// is chosen, and kept from then on.
func (s *Server) Publish(ctx context.Context, ref machine.Ref, guestPort int, host netip.AddrPort) (machine.PortStatus, error) {
	info, err := s.machines.Get(ctx, ref)
	if err != nil {
		return machine.PortStatus{}, err
	}
	record := machine.PublishedPort{
		Machine: ref, MachineID: info.ID, Host: host, Port: guestPort, Created: time.Now().Truncate(time.Millisecond).UTC(),
	}
	if s.cluster != nil {
		return s.publishEverywhere(context.WithoutCancel(ctx), record)
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	var taken []machine.PublishedPort
	for _, other := range s.find(func(*port) bool { return true }) {
		taken = append(taken, other.PublishedPort)
	}
	if err := checkFree(record, taken); err != nil {
		return machine.PortStatus{}, err
	}
	p := s.newPort(record)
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
func checkFree(p machine.PublishedPort, taken []machine.PublishedPort) error {
	siblings := 0
	for _, other := range taken {
		if other.MachineID == p.MachineID {
			siblings++
		}
	}
	if siblings >= maxPorts {
		return fault.New(fault.Conflict, "%q has %d published ports, which is the limit; revoke one", p.Machine.Name, maxPorts)
	}
	for _, other := range taken {
		switch a, b := other.Host.Addr(), p.Host.Addr(); {
		case other.Host.Port() != p.Host.Port():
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
	info, err := s.machines.Get(ctx, ref)
	if err != nil {
		return err
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := s.forget(ctx, info, hostPort); err != nil {
		return err
	}
	s.survey(ctx, info.ID)
	return nil
}

func (s *Server) forget(ctx context.Context, m machine.Info, hostPort int) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	p := s.portAt(m.ID, hostPort)
	if p == nil {
		return fault.New(fault.NotFound, "port %d of the host does not lead to %q; run: roost port list %[2]s", hostPort, m.Name)
	}
	if err := s.machines.ForgetPort(ctx, p.PublishedPort); err != nil {
		return err
	}
	s.remove(p.is)
	return nil
}

// List returns a machine's published ports, in order of the host's port.
func (s *Server) List(ctx context.Context, ref machine.Ref) ([]machine.PortStatus, error) {
	info, err := s.machines.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	var list []machine.PortStatus
	if ports := s.portsOf(info.ID); len(ports) > 0 {
		nodes := s.survey(ctx, info.ID)
		for _, p := range ports {
			list = append(list, withNodes(p.status(), nodes))
		}
	}
	slices.SortFunc(list, func(a, b machine.PortStatus) int { return cmp.Compare(a.Host.Port(), b.Host.Port()) })
	return list, nil
}

func (s *Server) portsOf(machineID string) []*port {
	return s.find(func(p *port) bool { return p.MachineID == machineID })
}

func (s *Server) portAt(machineID string, hostPort int) *port {
	for _, p := range s.portsOf(machineID) {
		if int(p.Host.Port()) == hostPort {
			return p
		}
	}
	return nil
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
	if !s.spawn(p.run) {
		p.close()
	}
}

// spawn runs f in the background, unless the server is closed.
func (s *Server) spawn(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Err() != nil {
		return false
	}
	s.workers.Go(f)
	return true
}

// remove closes the ports that match, and waits for none of their goroutines.
func (s *Server) remove(matches func(*port) bool) (found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports = slices.DeleteFunc(s.ports, func(p *port) bool {
		if !matches(p) {
			return false
		}
		p.close()
		found = true
		return true
	})
	return found
}
