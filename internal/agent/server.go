// Package agent serves the host's calls inside a guest.
package agent

import (
	"io"
	"log"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/docker"
	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/files"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/agent/session"
	"github.com/roostvm/roost/internal/agent/volumes"
	"github.com/roostvm/roost/internal/link"
	"github.com/roostvm/roost/internal/wire"
)

// System is the guest as a whole: what only its first process may change.
type System interface {
	// SetClock sets the time of day.
	SetClock(time.Time) error
	// Limit bounds the memory and the processes of all commands.
	Limit(memoryBytes int64, processes int) error
	// Confine restricts commands. It does nothing if c is what it last took.
	Confine(c wire.Confinement) error
	// GrowDisk extends the filesystem to fill a device of the given size.
	GrowDisk(size int64) error
	// Become takes a new identity. It returns the environment that commands need
	// with it, and may be repeated after a failure.
	Become(wire.Prepare) (env []string, err error)
	// Trust takes the authorities of a prepare that brings no new identity, and
	// returns the environment again.
	Trust(wire.Prepare) (env []string)
	// Sync writes all that is cached to the disk.
	Sync()
	// Shutdown ends every other process and syncs.
	Shutdown()
}

// Config is what a Server needs.
type Config struct {
	System  System
	Spawner *proc.Spawner
	// User returns who commands and file operations run as, unless the image says.
	User func() account.User
	// ReturnGrace is how long a vanished client's place is kept. Zero means
	// session.DefaultReturnGrace.
	ReturnGrace time.Duration
	// Root is put before the paths of the agent's own files. In a guest it is empty.
	Root string
	// Sandboxed says that the kernel is gVisor.
	Sandboxed bool
}

// Server is the agent. Its commands outlive connections and links.
type Server struct {
	config   Config
	link     *link.Agent
	accounts *account.Registry
	sessions *session.Table
	docker   *docker.Supervisor
	parts    []part
	volumes  volumes.Table
	watches  *files.Watches
	uploads  uploads

	mu        sync.Mutex // held through a prepare
	bootID    string
	systemEnv []string
}

// NewServer returns a server that has no connection yet.
func NewServer(config Config) *Server {
	s := &Server{config: config, accounts: account.NewRegistry(config.Root)}
	s.link = link.NewAgent(s.handle)
	s.sessions = session.NewTable(session.Config{
		Spawner: config.Spawner, User: config.User, Linked: s.link.Linked, ReturnGrace: config.ReturnGrace,
		Accounts: s.accounts.Database, Sandboxed: config.Sandboxed, Root: config.Root,
	})
	s.docker = s.newDocker()
	s.watches = files.NewWatches(maxWatchers, files.MaxWatchedDirs())
	s.parts = []part{
		s.accountsPart(), s.userFilesPart(), s.dialPart(), s.portsPart(), s.editPart(), s.viewsPart(), s.insidePart(),
		s.dockerPart(), s.servicesPart(), s.cronPart(), s.buildPart(), s.policyPart(), s.sshPart(), s.processesPart(),
		volumesPart(), s.volumeContentPart(), s.interpreterPart(),
	}
	return s
}

// Serve answers the host over conn until that breaks, and closes it. Calls in
// progress go on over the next connection. Only one Serve may run at a time.
func (s *Server) Serve(conn io.ReadWriteCloser) error { return s.link.Serve(conn) }

// Close ends all calls, once Serve has returned. Commands go on.
func (s *Server) Close() error { return s.link.Close() }

func (s *Server) handle(conn net.Conn) {
	c := newCall(conn)
	defer c.close()
	defer func() {
		// The end of PID 1 would be the end of the machine.
		if cause := recover(); cause != nil {
			log.Printf("panic in a call: %v\n%s", cause, debug.Stack())
		}
	}()
	req, err := c.request()
	if err == nil {
		err = s.dispatch(c, req)
	}
	if err != nil {
		_ = c.sendJSON(wire.KindError, errno.Wire(err)) // the host may be gone
	}
}

func (s *Server) dispatch(c *call, req wire.Request) error {
	switch req.Op {
	case wire.OpPrepare:
		return c.reply(s.prepare(req.Prepare))
	case wire.OpSetClock:
		return c.done(s.config.System.SetClock(req.Time))
	case wire.OpSync:
		s.config.System.Sync()
		return c.done(nil)
	case wire.OpGrowDisk:
		return withArgs(func(c *call, size int64) error { return c.done(s.config.System.GrowDisk(size)) })(c, req)
	case wire.OpShutdown:
		s.uploads.breakOff()
		for _, p := range slices.Backward(s.parts) {
			if p.stopping != nil {
				p.stopping()
			}
		}
		s.config.System.Shutdown()
		s.volumes.Seal()
		return c.done(nil)
	case wire.OpStart:
		return c.attached(s.sessions.Start(req.Command, req.Attach))
	case wire.OpAttach:
		return c.attached(s.sessions.Attach(req.Session, req.Attach))
	case wire.OpStartDetached:
		return c.reply(s.sessions.StartDetached(req.Command))
	case wire.OpSessions:
		return s.listSessions(c)
	case wire.OpSignal:
		return c.done(s.sessions.Signal(req.Session, req.Signal))
	case wire.OpKill:
		return c.reply(s.sessions.Kill(req.Session, req.Signal, req.Timeout))
	case wire.OpStat:
		return s.onPath(req.Path, c.stat)
	case wire.OpReadFile:
		return s.onPath(req.Path, func(path string) error { return c.readFile(path, req.Args) })
	case wire.OpReadTar:
		return s.onPath(req.Path, c.readTar)
	case wire.OpWriteTar:
		defer s.uploads.add(c)()
		return s.onPath(req.Path, c.writeTar)
	case wire.OpWriteFile:
		defer s.uploads.add(c)()
		return s.onPath(req.Write.Path, func(path string) error { return c.writeFile(path, req.Write) })
	case wire.OpList:
		return s.onPath(req.List.Path, func(path string) error { return c.list(path, req.List) })
	case wire.OpDelete:
		return s.onPath(req.Delete.Path, func(path string) error { return c.delete(path, req.Delete) })
	}
	for _, p := range s.parts {
		if handle := p.handlers[req.Op]; handle != nil {
			return handle(c, req)
		}
	}
	return errno.New(unix.ENOSYS, "this machine's agent is too old for %q; restart the machine", req.Op)
}

func (s *Server) prepare(p wire.Prepare) (wire.Hello, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.config.System.SetClock(p.Time); err != nil {
		return wire.Hello{}, err
	}
	if err := s.config.System.Confine(p.Confinement); err != nil {
		return wire.Hello{}, err
	}
	how := woken
	if p.BootID != s.bootID {
		if how = copied; s.bootID == "" {
			how = booted
		}
		s.sessions.Disown()
		s.prepareAccount(p.Account)
		env, err := s.config.System.Become(p)
		if err != nil {
			return wire.Hello{}, err
		}
		s.bootID, s.systemEnv = p.BootID, env
	} else {
		s.systemEnv = s.config.System.Trust(p)
	}
	// Root can break the limits from within, which must not lock it out. The
	// host's own still hold.
	if err := s.config.System.Limit(p.MemoryBytes, p.Processes); err != nil {
		log.Printf("set limits: %v", err)
	}
	s.sessions.SetDefaults(session.Defaults{SystemEnv: s.systemEnv, Image: p.Image, Env: p.Env, OneUser: p.Confinement.NoNewPrivileges})
	if err := s.volumes.Mount(p.Volumes, s.sessions.User, p.Confinement.NoNewPrivileges); err != nil {
		return wire.Hello{}, err
	}
	for _, part := range s.parts {
		if part.prepared != nil {
			part.prepared(p, how)
		}
	}
	return wire.Hello{Capabilities: wire.Capabilities()}, nil
}
