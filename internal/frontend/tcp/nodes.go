package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/machine"
)

// What a node does for the others.
const (
	askHearing     forward.Question[string, map[uint16]heard] = "ports.survey"
	tellProblem    forward.Question[report, struct{}]         = "ports.report"
	connectService                                            = "ports.connect"
)

const (
	// reloadInterval is for a node that was not told of a change.
	reloadInterval = 2 * time.Second
	nodeTimeout    = 10 * time.Second
	// A cluster's free port is from below the range of outgoing connections, any of which
	// could hold it on some node.
	firstFree, lastFree = 10000, 32767
	// freeAttempts allows for ports that other programs have.
	freeAttempts = 5
)

func (s *Server) serveNodes() {
	askHearing.Answer(s.router, s.hearing)
	tellProblem.Answer(s.router, func(_ context.Context, r report) (struct{}, error) {
		s.machines.ReportPort(r.Port, r.Problem)
		return struct{}{}, nil
	})
	s.cluster.Handle(connectService, http.HandlerFunc(s.serveForwarded))
	s.spawn(func() {
		for ticks := time.Tick(reloadInterval); ; {
			select {
			case <-ticks:
				_ = s.catchUp(s.running) // the node's lease tells of a database that is away
			case <-s.running.Done():
				return
			}
		}
	})
}

// catchUp takes in what other nodes have recorded.
func (s *Server) catchUp(ctx context.Context) error {
	if s.cluster == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	return s.load(ctx)
}

// heard is how a port fares on one node.
type heard struct {
	Listening bool       `json:"listening"`
	Problem   string     `json:"problem"`
	Kind      fault.Kind `json:"kind"`
}

// hearing returns a machine's ports on this node by number, once it has caught up.
func (s *Server) hearing(ctx context.Context, machineID string) (map[uint16]heard, error) {
	ports := map[uint16]heard{}
	err := s.catchUp(ctx)
	for _, p := range s.portsOf(machineID) {
		p.mu.Lock()
		h := heard{Listening: p.listener != nil, Problem: p.problem}
		if p.unheard != nil {
			h.Problem, h.Kind = p.unheard.Error(), fault.KindOf(p.unheard)
		}
		p.mu.Unlock()
		ports[p.Host.Port()] = h
	}
	return ports, err
}

// nodePorts is one node's answer to a survey.
type nodePorts struct {
	node  string
	ports map[uint16]heard // nil if there was none
}

// survey has the nodes that serve the API catch up, and returns what they say of a machine's ports.
func (s *Server) survey(ctx context.Context, machineID string) (nodes []nodePorts) {
	if s.cluster == nil {
		return nil
	}
	for _, n := range s.cluster.Nodes() {
		if n.Serving && n.Role.ServesAPI() {
			nodes = append(nodes, nodePorts{node: n.Name})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i := range nodes {
		asking.Go(func() { // withNodes tells of a failure
			if n := &nodes[i]; n.node == s.cluster.Name() {
				n.ports, _ = s.hearing(ctx, machineID)
			} else {
				n.ports, _ = askHearing.Ask(ctx, s.router, n.node, machineID)
			}
		})
	}
	asking.Wait()
	return nodes
}

// withNodes adds a survey to what the machine's node knows. A port listens if any node has it.
func withNodes(status machine.PortStatus, nodes []nodePorts) machine.PortStatus {
	var problems []string
	if status.Problem != "" {
		problems = append(problems, status.Problem)
	}
	for _, n := range nodes {
		h, known := n.ports[status.Host.Port()]
		if !known {
			h.Problem = "it does not answer"
		}
		if status.Listening = status.Listening || h.Listening; h.Problem != "" && !slices.Contains(problems, h.Problem) {
			problems = append(problems, onNode(n.node, h.Problem))
		}
	}
	status.Problem = strings.Join(problems, ". ")
	return status
}

func onNode(node, problem string) string { return fmt.Sprintf("on the node %s: %s", node, problem) }

// publishEverywhere keeps a port that at least one node can listen on.
func (s *Server) publishEverywhere(ctx context.Context, wanted machine.PublishedPort) (machine.PortStatus, error) {
	for attempt := 1; ; attempt++ {
		record, err := s.machines.ClaimPort(ctx, wanted, func(taken []machine.PublishedPort) (netip.AddrPort, error) {
			if err := checkFree(wanted, taken); err != nil || wanted.Host.Port() != 0 {
				return wanted.Host, err
			}
			return chooseFree(wanted.Host.Addr(), taken)
		})
		if err != nil {
			return machine.PortStatus{}, err
		}
		nodes := s.survey(ctx, record.MachineID)
		status := withNodes(machine.PortStatus{PublishedPort: record}, nodes)
		kind := refusal(nodes, record.Host.Port())
		// A pick that another program has on one node would be taken from it at its next restart.
		// The last stays, since nodes that share a host refuse each other every port.
		again := kind == fault.Conflict && wanted.Host.Port() == 0 && attempt < freeAttempts
		if status.Listening && !again {
			return status, s.catchUp(ctx)
		}
		if err := errors.Join(s.machines.ForgetPort(ctx, record), s.catchUp(ctx)); err != nil {
			return machine.PortStatus{}, err
		}
		s.survey(ctx, record.MachineID)
		if !again {
			return machine.PortStatus{}, fault.New(cmp.Or(kind, fault.Unavailable), "%s",
				cmp.Or(status.Problem, "no node serves the API, so none can listen; run: roost node list"))
		}
	}
}

// refusal is the kind of a node's reason not to listen, and Conflict if any finds the port taken.
func refusal(nodes []nodePorts, port uint16) (kind fault.Kind) {
	for _, n := range nodes {
		if its := n.ports[port].Kind; kind == "" || its == fault.Conflict {
			kind = its
		}
	}
	return kind
}

func chooseFree(address netip.Addr, taken []machine.PublishedPort) (netip.AddrPort, error) {
	const count = lastFree - firstFree + 1
	used := map[uint16]bool{}
	for _, p := range taken {
		used[p.Host.Port()] = true
	}
	for i, start := 0, rand.IntN(count); i < count; i++ {
		if port := uint16(firstFree + (start+i)%count); !used[port] {
			return netip.AddrPortFrom(address, port), nil
		}
	}
	return netip.AddrPort{}, fault.New(fault.Conflict, "the ports from %d to %d are all published; revoke one, or name another", firstFree, lastFree)
}

// report tells a machine's node of a port that cannot be listened on.
type report struct {
	Port    machine.PublishedPort `json:"port"`
	Problem string                `json:"problem"`
}

func (p *port) report(problem string) {
	s, record := p.server, p.PublishedPort
	if s.cluster == nil {
		s.machines.ReportPort(record, problem)
		return
	}
	// A Publish takes back what no node can listen on.
	if !p.pause(reloadInterval) || p.status().Listening {
		return
	}
	s.log.Warn("cannot listen on a published port, and will keep trying", "machine", record.Machine.Name, "error", problem)
	ctx, cancel := context.WithTimeout(s.running, nodeTimeout)
	defer cancel()
	r := report{record, onNode(s.cluster.Name(), problem)}
	_ = s.machines.Reach(ctx, record.Ref(), func(m machine.Info) error { // the list of ports has it too
		if m.Node == s.cluster.Name() {
			s.machines.ReportPort(r.Port, r.Problem)
			return nil
		}
		_, err := tellProblem.Ask(ctx, s.router, m.Node, r)
		return err
	})
}
