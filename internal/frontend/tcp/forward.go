package tcp

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// reach is connect for a machine of any node. That node keeps the reason for a failure.
func (p *port) reach() (inner wire.Duplex, _ error) {
	s := p.server
	err := s.machines.Reach(p.open, p.Ref(), func(m machine.Info) (err error) {
		if m.Node == s.cluster.Name() {
			inner, err = p.connect()
			return err
		}
		stream, err := s.cluster.Dial(p.open, m.Node, connectService, url.Values{"machine": {m.ID}, "port": {strconv.Itoa(int(p.Host.Port()))}})
		if err == nil {
			inner = wire.NewPipe(stream)
		}
		return err
	})
	return inner, err
}

// serveForwarded takes a connection that came to another node. It counts here too, so that a
// machine's limit holds for all nodes together.
func (s *Server) serveForwarded(w http.ResponseWriter, r *http.Request) {
	machineID := r.URL.Query().Get("machine")
	hostPort, _ := strconv.Atoi(r.URL.Query().Get("port")) // no port has the number 0
	p := s.portAt(machineID, hostPort)
	if p == nil && s.catchUp(r.Context()) == nil { // the machine may have just come
		p = s.portAt(machineID, hostPort)
	}
	if p == nil {
		cluster.Refuse(w, fault.New(fault.NotFound, "the port is not published"))
		return
	}
	p.mu.Lock()
	admitted := p.takeSlotLocked()
	p.mu.Unlock()
	if !admitted {
		cluster.Refuse(w, fault.New(fault.Unavailable, "the port takes no more connections"))
		return
	}
	defer func() { <-p.slots }()
	inner, err := p.connect()
	if err != nil {
		cluster.Refuse(w, err)
		return
	}
	stream, err := cluster.Accept(w)
	if err != nil {
		_ = wire.Abort(inner) // cannot fail
		return
	}
	p.splice(wire.NewPipe(stream), inner)
}
