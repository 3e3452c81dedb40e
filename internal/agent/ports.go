package agent

import (
	"slices"

	"github.com/roostvm/roost/internal/agent/listening"
	"github.com/roostvm/roost/internal/agent/session"
	"github.com/roostvm/roost/internal/wire"
)

type portCalls struct {
	monitor  listening.Monitor
	sessions *session.Table
}

func (s *Server) portsPart() part {
	p := &portCalls{sessions: s.sessions}
	return part{handlers: map[wire.Op]handler{wire.OpPorts: p.list, wire.OpWatchPorts: withArgs(p.watch)}}
}

func (p *portCalls) list(c *call, _ wire.Request) error { return c.reply(p.monitor.List()) }

func (p *portCalls) watch(c *call, args wire.WatchPorts) error {
	var sent []wire.Port
	first := true
	return p.monitor.Watch(c.whileWanted(), func(ports []wire.Port) error {
		if args.Session != "" && len(ports) > 0 {
			processes := p.sessions.Processes(args.Session)
			ports = slices.DeleteFunc(slices.Clone(ports), func(port wire.Port) bool { return !slices.Contains(processes, port.PID) })
		}
		if !first && slices.Equal(ports, sent) {
			return nil
		}
		sent, first = ports, false
		return c.sendJSON(wire.KindItem, ports)
	})
}
