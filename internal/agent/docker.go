package agent

import (
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/docker"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) newDocker() *docker.Supervisor {
	var kernel docker.Kernel = docker.VM{}
	if s.config.Sandboxed {
		kernel = docker.Sandbox{}
	}
	return docker.New(docker.Config{
		Root: s.config.Root, Kernel: kernel, Spawner: s.config.Spawner, Spawn: s.sessions.Spawn, User: s.sessions.User,
	})
}

// dockerPart must come before the parts that start programs, which may use Docker
// from their first moment to their last.
func (s *Server) dockerPart() part {
	return part{
		handlers: map[wire.Op]handler{wire.OpObstacles: withArgs(func(c *call, query wire.ObstacleQuery) error {
			return c.reply(s.docker.Obstacles(query))
		})},
		prepared: func(p wire.Prepare, how arrival) {
			if p.Loaded {
				s.docker.Loaded(p.Network.Gateway)
			}
			s.docker.Confine(p.Confinement)
			if how == booted {
				s.docker.Boot()
			}
		},
		stopping: s.docker.Shutdown,
	}
}

// dialAfterContainers takes no port for closed while the boot still brings back
// containers, so that a request which starts a machine reaches them.
func (s *Server) dialAfterContainers(to wire.Dial) (*net.TCPConn, error) {
	const retry = 50 * time.Millisecond
	direct := func() (*net.TCPConn, error) { return dialTCP(to) }
	dial := direct
	if isSelf(to.Host) {
		dial = func() (*net.TCPConn, error) { return s.docker.DialPort(to.Port, direct) }
	}
	for giveUp := time.Now().Add(dialTimeout); time.Now().Before(giveUp); time.Sleep(retry) {
		resuming := s.docker.Resuming()
		conn, err := dial()
		early := errors.Is(err, docker.ErrOpening) || err != nil && resuming && errno.Wire(err).Code == "ECONNREFUSED"
		if !early {
			return conn, err
		}
	}
	return nil, errno.New(unix.ETIMEDOUT, "nothing listens on port %d yet, and Docker is still starting its containers", to.Port)
}
