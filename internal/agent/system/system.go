// Package system does what falls to a guest's first process: mounts, limits,
// the clock, the network and the machine's identity.
package system

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/agent/vminit"
)

// shutdownGrace is how long processes have between SIGTERM and SIGKILL.
const shutdownGrace = 2 * time.Second

// Boundary says which kernel the guest runs on.
type Boundary string

// The boundaries, by the names that the agent is started with.
const (
	GVisor Boundary = "gvisor"
	VM     Boundary = "vm"
)

// System is the running guest. SetClock, GrowDisk, Sync and Shutdown are safe at any
// time; the caller makes the other calls one at a time.
type System struct {
	// Spawner starts commands under the guest's limits.
	Spawner *proc.Spawner

	boundary Boundary
	reaper   *proc.Reaper
	limit    func(memoryBytes int64, processes int) error

	confinement confinement
	memoryBytes int64
	processes   int
	networkUp   bool
	bootIDBound bool
	// trusted says that authorities have been installed; trustEnv goes with them.
	trusted     bool
	authorities authorities
	trustEnv    []string
	// recorded is closed when the last identity's files have been written.
	recorded chan struct{}
}

// Boot readies the guest. Only PID 1 may call it, once.
func Boot(boundary Boundary) (*System, error) {
	deafen()
	unix.Umask(0o022)
	s := &System{boundary: boundary, reaper: proc.NewReaper(), recorded: make(chan struct{})}
	close(s.recorded)
	setUp := s.setUpSandbox
	if boundary == VM {
		setUp = s.setUpUnified
	}
	if err := setUp(); err != nil {
		return nil, fmt.Errorf("set up cgroups: %w", err)
	}
	// The owner may have put anything at these paths, and needs a way in to mend it.
	if err := errors.Join(mountScratch(boundary), setResourceLimits(boundary)); err != nil {
		log.Printf("boot: %v", err)
	}
	if boundary == GVisor {
		return s, guardAttributes()
	}
	return s, nil
}

// deafen catches the signals that would end or stop a Go program. Ignoring them would
// pass on to the commands. Go drops the others by itself, and to catch one costs a
// round trip to another thread.
func deafen() {
	signal.Notify(make(chan os.Signal, 1),
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT, unix.SIGBUS, unix.SIGFPE,
		unix.SIGSEGV, unix.SIGPIPE, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGSYS)
}

// setResourceLimits sets the limits that commands inherit.
func setResourceLimits(boundary Boundary) error {
	files := unix.Rlimit{Cur: 8192, Max: 1 << 19}
	if boundary == GVisor {
		// Each open file costs the sandbox a host descriptor, and a sandbox that
		// runs out of those hangs.
		files.Max = files.Cur
	}
	return errors.Join(
		unix.Setrlimit(unix.RLIMIT_NOFILE, &files),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: 0, Max: unix.RLIM_INFINITY}),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
	)
}

// SetClock sets the time of day. gVisor's is the host's already.
func (s *System) SetClock(now time.Time) error {
	if s.boundary == GVisor {
		return nil
	}
	spec := unix.NsecToTimespec(now.UnixNano())
	return os.NewSyscallError("set the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &spec))
}

// Limit bounds the memory and the processes of all commands; zero is no limit.
func (s *System) Limit(memoryBytes int64, processes int) error {
	if memoryBytes == s.memoryBytes && processes == s.processes {
		return nil
	}
	s.memoryBytes, s.processes = memoryBytes, processes
	return s.limit(memoryBytes, processes)
}

// commandMemory is what a VM's commands may use. The rest is kept for the agent
// and the kernel, so that running out stalls and kills only commands.
func commandMemory() int64 {
	total := totalMemory()
	return total - min(32<<20+total/64, total/4)
}

func totalMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only on a bad address
	return int64(info.Totalram) * int64(info.Unit)
}

// allowThreads lifts the kernel's own limits above that of the commands. Go
// ends a program that cannot start a thread.
func allowThreads(processes int) error {
	const spare, most = 32768, 1 << 22
	limit := []byte(strconv.Itoa(min(processes+spare, most)))
	return errors.Join(
		os.WriteFile("/proc/sys/kernel/threads-max", limit, 0),
		os.WriteFile("/proc/sys/kernel/pid_max", limit, 0),
	)
}

// GrowDisk extends a VM's filesystem to fill a device of the given size.
func (*System) GrowDisk(size int64) error { return vminit.GrowDisk(size) }

// Sync writes all that is cached to the disk.
func (s *System) Sync() { unix.Sync() }

// KillAll kills every other process, and waits a moment for them to go.
func (s *System) KillAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // fails only when there is nobody to signal
	proc.Poll(shutdownGrace, s.reaper.Childless)
}

// Shutdown ends every other process and syncs.
func (s *System) Shutdown() {
	// kill fails only when there is nobody left to signal.
	_ = unix.Kill(-1, unix.SIGTERM)
	// An interactive shell ignores SIGTERM, and a stopped process cannot act on it.
	s.Spawner.HangUp()
	_ = unix.Kill(-1, unix.SIGCONT)
	if !proc.Poll(shutdownGrace, s.reaper.Childless) {
		_ = unix.Kill(-1, unix.SIGKILL)
		proc.Poll(shutdownGrace/2, s.reaper.Childless)
	}
	s.Sync()
}
