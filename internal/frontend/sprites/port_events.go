package sprites

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// portWatchDelay spares a short command the cost of a watch. It misses nothing,
// since a watch begins with the ports that are open.
const portWatchDelay = 250 * time.Millisecond

const (
	portOpened = "port_opened"
	portClosed = "port_closed"
	// portForElixir repeats a port_opened on an exec socket, as the only type that the
	// Elixir SDK looks for.
	portForElixir = "port"
)

type portMessage struct {
	Type string `json:"type"`
	openPort
}

type portListMessage struct {
	Type  string        `json:"type"`
	Ports []portMessage `json:"ports"`
}

// portChanges compares two lists. A port that only passes to another process, as
// when a daemon forks, has not changed.
func portChanges(before, after []wire.Port) []portMessage {
	var changes []portMessage
	add := func(kind string, ports, except []wire.Port) {
		known := make(map[wire.Port]bool, len(except))
		for _, p := range except {
			known[wire.Port{Port: p.Port, Address: p.Address}] = true
		}
		for _, p := range ports {
			if !known[wire.Port{Port: p.Port, Address: p.Address}] {
				changes = append(changes, portMessage{kind, toOpenPort(p)})
			}
		}
	}
	add(portClosed, before, after)
	add(portOpened, after, before)
	return changes
}

// followPorts sends each change from the known ports on, until something fails.
func followPorts(ctx context.Context, watch *guest.PortWatch, known []wire.Port, send func(portMessage) error) error {
	for {
		ports, err := watch.Next(ctx)
		if err != nil {
			return err
		}
		for _, change := range portChanges(known, ports) {
			if err := send(change); err != nil {
				return err
			}
		}
		known = ports
	}
}

// announcePorts tells of the command's ports while its output is relayed. A
// failure, such as an agent too old to watch, costs only these messages.
func (s *socket) announcePorts(connected, relaying context.Context) {
	select {
	case <-time.After(portWatchDelay):
	case <-relaying.Done():
		return
	}
	watch, err := s.cmd.lease.Guest().WatchPorts(relaying, s.cmd.Info().ID)
	if err != nil {
		return
	}
	defer watch.Close()
	_ = followPorts(relaying, watch, nil, func(m portMessage) error {
		if err := s.writeAside(connected, relaying, m); err != nil || m.Type != portOpened {
			return err
		}
		return s.writeAside(connected, relaying, portMessage{portForElixir, m.openPort})
	})
}

// watchPorts sends no keepalives, which the JavaScript SDK would hand on as events.
func (a *api) watchPorts(w http.ResponseWriter, r request) error {
	if err := checkHandshake(r); err != nil {
		return err
	}
	lease, err := a.Machines.Use(r.Context(), r.ref())
	if err != nil {
		return err
	}
	defer lease.Release()
	answering, cancel := context.WithTimeout(r.Context(), answerLimit)
	defer cancel()
	watch, err := lease.Guest().WatchPorts(answering, "")
	if err != nil {
		return err
	}
	defer watch.Close()
	ports, err := watch.Next(answering)
	if err != nil {
		return err
	}
	lease.Attach()

	conn, ok := acceptSocket(w, r)
	if !ok {
		return nil
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	defer func() { _ = conn.CloseNow() }()
	ctx, left := context.WithCancel(r.Context())
	defer left()
	reader.Go(func() {
		defer left()
		discardMessages(ctx, conn)
	})
	if writeText(ctx, conn, portListMessage{Type: "port_list", Ports: orEmpty(portChanges(nil, ports))}) != nil {
		return nil
	}
	_ = followPorts(ctx, watch, ports, func(m portMessage) error { return writeText(ctx, conn, m) })
	lease.Release()
	_ = conn.Close(websocket.StatusGoingAway, "the machine was stopped, restored or destroyed") // or the client has left
	return nil
}
