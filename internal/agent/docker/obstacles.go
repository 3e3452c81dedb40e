package docker

import (
	"regexp"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// partingPatience lets the connections of a client that has just ended close.
	partingPatience = time.Second
	// idleGrace is how long a daemon without containers may take to end.
	idleGrace = 30 * time.Second
)

// usualBridge matches the names that Docker gives its bridges.
var usualBridge = regexp.MustCompile(`^(docker0|br-[0-9a-f]{12})$`)

// Obstacles returns what stands in the way of a gVisor snapshot. It clears nothing
// unless it can clear everything.
func (s *Supervisor) Obstacles(query wire.ObstacleQuery) (wire.Obstacles, error) {
	if !proc.Poll(partingPatience, s.turn.TryLock) {
		return wire.Obstacles{DockerBusy: true}, nil
	}
	defer s.turn.Unlock()
	found, bridges, err := s.obstaclesLocked()
	if err != nil || !query.Clear || found != (wire.Obstacles{Clearable: true}) {
		return found, err
	}
	s.endLocked(idleGrace)
	if err := removeBridges(bridges); err != nil {
		return found, err
	}
	// A client that has come meanwhile starts a daemon as soon as it can.
	return wire.Obstacles{DockerBusy: s.clients.Load() > 0}, nil
}

// obstaclesLocked also returns the bridges that the next daemon would make again.
func (s *Supervisor) obstaclesLocked() (found wire.Obstacles, bridges []string, err error) {
	var named []string
	if d := s.daemon; d.alive() {
		if found, named = s.workOf(d); found != (wire.Obstacles{}) {
			return found, nil, nil
		}
	}
	own, elsewhere, err := madeInterfaces()
	if err != nil {
		return found, nil, err
	}
	// A daemon that has ended leaves its bridges behind.
	ours := s.daemon.alive() || s.everStarted && s.runningDaemon() == 0
	for _, name := range own {
		if !ours || !usualBridge.MatchString(name) && !slices.Contains(named, name) {
			return wire.Obstacles{Interface: name}, nil, nil
		}
		bridges = append(bridges, name)
	}
	if len(elsewhere) > 0 {
		return wire.Obstacles{Interface: elsewhere[0]}, nil, nil
	}
	return wire.Obstacles{Clearable: s.daemon.alive() || len(bridges) > 0}, bridges, nil
}

// workOf returns what keeps a daemon from being idle or, if nothing does, the names
// that users have given to its bridges.
func (s *Supervisor) workOf(d *daemon) (_ wire.Obstacles, named []string) {
	busy := wire.Obstacles{DockerBusy: true}
	if !isClosed(d.settled) {
		return busy, nil
	}
	// Counting after the last client has gone misses no container of that client's.
	var alone bool
	for _, patience := range []time.Duration{0, partingPatience} {
		alone = proc.Poll(patience, func() bool { return s.clients.Load() == 0 })
		containers, err := list[struct{}](d, "/containers/json")
		if err != nil {
			return busy, nil
		}
		if len(containers) > 0 {
			return wire.Obstacles{Containers: len(containers)}, nil
		}
		if alone {
			break
		}
	}
	networks, err := list[struct{ Options map[string]string }](d, "/networks")
	if err != nil || !alone {
		return busy, nil
	}
	for _, network := range networks {
		named = append(named, network.Options["com.docker.network.bridge.name"])
	}
	return wire.Obstacles{}, named
}
