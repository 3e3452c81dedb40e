// Package docker runs the guest's own Docker daemon on demand. The agent holds
// Docker's socket, and passes each client on to a daemon that it starts for the
// first.
package docker

import (
	"errors"
	"log"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	socketPath   = "/run/docker.sock"
	settingsPath = "/etc/docker/daemon.json"
	dataDir      = "/var/lib/docker"
	pidFile      = "/run/docker.pid"
	logPath      = "/.sprite/logs/docker.log"
	// privateDir holds the daemon's own socket, its settings, and in bin the
	// programs that it must find first.
	privateDir = "/run/roost/docker"
)

const (
	// shutdownGrace is what containers get at a shutdown, of the 15 seconds that the
	// host allows for all of it.
	shutdownGrace = 4 * time.Second
	// policyGrace is what they get when a policy rules Docker out.
	policyGrace = 10 * time.Second
	// otherGrace lets a daemon that was started by hand kill its containers itself, which
	// it does after 10 seconds. The host waits for 30.
	otherGrace = 15 * time.Second
)

// Clients show these after "Error response from daemon".
var (
	errNotInstalled = errors.New("this machine has no dockerd; install it with: sudo apt-get install docker.io")
	errForbidden    = errors.New("this machine's privileges policy rules out Docker, which would give full root; only its owner can lift the policy")
	errShutDown     = errors.New("the machine is shutting down")
)

// Config is what a Supervisor needs.
type Config struct {
	// Root is put before every path. In a guest it is empty.
	Root    string
	Kernel  Kernel
	Spawner *proc.Spawner
	// Spawn starts a program under the machine's limits and policy.
	Spawn func(wire.Command, account.User, [3]int) (*proc.Process, error)
	// User returns who may use Docker, beside root and the docker group.
	User func() account.User
}

// Supervisor owns the socket and the daemon. Its methods are safe for concurrent use.
type Supervisor struct {
	config Config
	// resumed is closed once the boot has brought back the containers that it should.
	resumed chan struct{}
	// opening is set while those containers may have yet to open their ports.
	opening atomic.Bool

	booted, forbidden, closed atomic.Bool
	clients                   atomic.Int64
	listener                  atomic.Pointer[net.UnixListener]
	// relayTo is the name server, once the guest has been loaded.
	relayTo atomic.Pointer[netip.Addr]

	// turn is held to start or stop a daemon, but not while it comes up.
	turn        sync.Mutex
	daemon      *daemon // the latest, which may have ended
	everStarted bool
	relay       *relay
	// spent are earlier daemons, of which processes may be left.
	spent []*proc.Process
}

// New returns a supervisor that does not listen yet.
func New(config Config) *Supervisor {
	return &Supervisor{config: config, resumed: make(chan struct{})}
}

func (s *Supervisor) path(name string) string { return s.config.Root + name }

// Boot opens the socket, and starts the daemon if a container has a restart policy.
// Call it once.
func (s *Supervisor) Boot() {
	if err := s.listen(); err != nil {
		log.Printf("listen on Docker's socket: %v", err)
	}
	go s.keepSocket()
	s.booted.Store(true)
	go func() {
		defer close(s.resumed)
		if s.refusal() == nil && s.hasContainersToResume() {
			s.opening.Store(true)
			if _, err := s.readyDaemon(0); err != nil {
				log.Printf("start Docker: %v", err)
			}
			time.AfterFunc(openingGrace, func() { s.opening.Store(false) })
		}
	}()
}

// Resuming reports whether the containers that start at boot have yet to do so.
func (s *Supervisor) Resuming() bool { return s.booted.Load() && !isClosed(s.resumed) }

// Loaded notes that the guest has come from a snapshot, and its name server.
func (s *Supervisor) Loaded(nameServer netip.Addr) { s.relayTo.Store(&nameServer) }

// Confine ends the daemon and its containers if c restricts anything: a daemon starts
// whatever it is asked to, as root and with any device.
func (s *Supervisor) Confine(c wire.Confinement) {
	forbidden := c.Root != "" || c.NoNewPrivileges || c.LimitDevices
	if was := s.forbidden.Swap(forbidden); was || !forbidden {
		return
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	s.endLocked(policyGrace)
	s.endOther(otherGrace)
}

// endOther ends a daemon that was started by hand, as by "service docker start".
func (s *Supervisor) endOther(grace time.Duration) {
	pid := s.runningDaemon()
	if pid == 0 {
		return
	}
	ended := func() bool { return !isDaemon(pid) }
	_ = syscall.Kill(pid, syscall.SIGTERM) // it may have ended, here and below
	if !proc.Poll(grace, ended) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		proc.Poll(time.Second, ended)
	}
}

// Shutdown has the daemon stop its containers and end, for good.
func (s *Supervisor) Shutdown() {
	s.closed.Store(true)
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.daemon != nil {
		s.daemon.stop(shutdownGrace, s.config.Spawner)
	}
}

// endLocked leaves nothing of any daemon, even one that is set to keep its containers.
func (s *Supervisor) endLocked(grace time.Duration) {
	if s.daemon == nil {
		return
	}
	s.daemon.stop(grace, s.config.Spawner)
	s.config.Spawner.KillContainers()
	for _, process := range append(s.spent, s.daemon.process) {
		process.Kill()
	}
	<-s.daemon.ended
	s.daemon, s.spent = nil, nil
}

// refusal says why no daemon may start.
func (s *Supervisor) refusal() error {
	switch {
	case s.closed.Load():
		return errShutDown
	case s.forbidden.Load():
		return errForbidden
	case s.findProgram("dockerd") == "":
		return errNotInstalled
	}
	return nil
}

var programDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// findProgram returns the path of one of the system's programs, or "".
func (s *Supervisor) findProgram(name string) string {
	for _, dir := range programDirs {
		path := s.path(dir + "/" + name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path
		}
	}
	return ""
}

// readyDaemon returns a daemon that answers. crashes counts those in a row that
// led to this call.
func (s *Supervisor) readyDaemon(crashes int) (*daemon, error) {
	if err := s.refusal(); err != nil {
		return nil, err
	}
	const maxStarts = 3
	for starts := 1; ; starts++ {
		d, err := s.liveDaemon(crashes)
		if err != nil {
			return nil, err
		}
		if <-d.settled; !d.wasTooSlow() || starts == maxStarts {
			return d, d.failure
		}
	}
}

func (s *Supervisor) liveDaemon(crashes int) (*daemon, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := s.refusal(); err != nil {
		return nil, err
	}
	if s.daemon.alive() {
		return s.daemon, nil
	}
	settings, err := s.readSettings()
	if err != nil {
		return nil, err
	}
	if crashes == 0 && s.daemon.justFailedWith(settings) {
		return s.daemon, nil
	}
	d, err := s.startLocked(settings)
	if err != nil {
		return nil, err
	}
	if s.daemon != nil {
		s.spent = slices.DeleteFunc(append(s.spent, s.daemon.process), func(p *proc.Process) bool { return len(p.Descendants()) == 0 })
	}
	s.daemon, s.everStarted = d, true
	go s.restartAfterCrash(d, crashes)
	return d, nil
}

// restartAfterCrash gives up on a daemon that keeps crashing, until the next client.
func (s *Supervisor) restartAfterCrash(d *daemon, crashes int) {
	const maxCrashes, steadyAfter = 5, time.Minute
	started := time.Now()
	<-d.ended
	<-d.settled
	if time.Since(started) > steadyAfter {
		crashes = 0
	}
	// One that fails to start after a crash may have met the remains of the last.
	if d.code == 0 || d.stopped.Load() || d.failure != nil && crashes == 0 || crashes == maxCrashes {
		return
	}
	time.Sleep(time.Second << crashes / 4)
	if d.stopped.Load() {
		return
	}
	if _, err := s.readyDaemon(crashes + 1); err != nil {
		log.Printf("restart Docker: %v", err)
	}
}
