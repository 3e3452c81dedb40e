package proc

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Spawner starts commands, each in a cgroup of its own, so that its descendants
// can be found wherever they move.
type Spawner struct {
	// SilentResize is for gVisor, whose terminals send no SIGWINCH. Set it before
	// the first Start.
	SilentResize bool
	// BeforeFork, if set, is called with each command's program and directory.
	BeforeFork func(program, dir string)

	reaper   *Reaper
	cgroups  Cgroups
	restrict atomic.Pointer[func() error]

	// purging is held while the guard kills a command, whose end is reported only
	// when its places are free again.
	purging sync.RWMutex

	mu      sync.Mutex
	running map[*Process]struct{}
}

// NewSpawner returns a Spawner. With nil cgroups there are no limits, and a
// command's descendants are those that stay in its session or below it.
func NewSpawner(reaper *Reaper, cgroups Cgroups) *Spawner {
	return &Spawner{reaper: reaper, cgroups: cgroups, running: map[*Process]struct{}{}}
}

// Process is a started command. It leads a session and a process group.
type Process struct {
	PID int

	spawner *Spawner
	tty     bool
	cgroup  string // empty without one
	exited  <-chan syscall.WaitStatus

	mu       sync.Mutex
	killed   bool // on request
	exceeded Limit
}

// Start is syscall.ForkExec. The caller must Wait for the process and then
// Release it.
func (s *Spawner) Start(path string, args []string, attr *syscall.ProcAttr) (*Process, error) {
	p := &Process{spawner: s, tty: attr.Sys.Setctty}
	attr.Sys.Setsid = true
	if s.BeforeFork != nil {
		s.BeforeFork(path, attr.Dir)
	}
	restrict := s.restrict.Load()
	fork := func() (int, error) {
		if restrict != nil {
			if err := (*restrict)(); err != nil {
				return 0, err
			}
		}
		return syscall.ForkExec(path, args, attr)
	}
	start := func() (pid int, err error) {
		if s.cgroups == nil {
			return fork()
		}
		pid, p.cgroup, err = s.cgroups.fork(attr.Sys, fork)
		if errors.Is(err, errNoCgroup) {
			// Root may unmount or remove the groups, and still needs a way in.
			return fork()
		}
		return pid, err
	}
	if restrict != nil {
		start = onSpareThread(start)
	}
	var err error
	p.PID, p.exited, err = s.reaper.watch(start)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[p] = struct{}{}
	return p, nil
}

// HangUp sends SIGHUP to the commands that run on a terminal.
func (s *Spawner) HangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.running {
		if p.tty {
			_ = p.Signal(syscall.SIGHUP) // it may have ended
		}
	}
}

// Limit names something of which a machine has only so much.
type Limit string

// The limits for which processes are killed.
const (
	Memory    Limit = "memory"
	Processes Limit = "processes"
)

// Result says how a process ended.
type Result struct {
	// Code is 128+n after signal n.
	Code int
	// Signal is that n, and otherwise 0.
	Signal int
	// Exceeded is the limit for which it or a descendant was killed, if any.
	Exceeded Limit
}

// Wait returns when the process itself has ended. Call it once.
func (p *Process) Wait() Result {
	status := <-p.exited
	p.spawner.purging.RLock()
	defer p.spawner.purging.RUnlock()
	result := Result{Code: status.ExitStatus()}
	if status.Signaled() {
		result.Code, result.Signal = 128+int(status.Signal()), int(status.Signal())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	result.Exceeded = p.exceeded
	if result.Code == 128+int(syscall.SIGKILL) && !p.killed && p.cgroup != "" && p.spawner.cgroups.newOOMKill() {
		result.Exceeded = Memory
	}
	return result
}

// Release forgets an ended process. Its cgroup goes when it is empty.
func (p *Process) Release() {
	p.spawner.mu.Lock()
	delete(p.spawner.running, p)
	p.spawner.mu.Unlock()
	if p.cgroup != "" {
		p.spawner.cgroups.release(p.cgroup)
	}
}

// Signal signals the process group.
func (p *Process) Signal(signal syscall.Signal) error {
	if err := syscall.Kill(-p.PID, signal); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// Resized tells a command that its terminal has a new size, unless the kernel
// has. gVisor names the foreground group only to those on the terminal, so the
// whole session is told.
func (p *Process) Resized() {
	if !p.spawner.SilentResize {
		return
	}
	for _, pid := range p.Descendants() {
		if session, err := unix.Getsid(pid); err == nil && session == p.PID {
			_ = syscall.Kill(pid, syscall.SIGWINCH) // it may have ended
		}
	}
}

// Descendants lists the live processes of a command, its own among them.
func (p *Process) Descendants() []int {
	if p.cgroup == "" {
		return family(snapshot(), p.PID)
	}
	return cgroupMembers(p.cgroup)
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have ended
	}
}

// Terminate signals the process and every descendant, gives them grace to end,
// and kills the rest. It reports whether any was left to kill.
func (p *Process) Terminate(signal syscall.Signal, grace time.Duration) (forced bool) {
	if signal == syscall.SIGKILL {
		p.Kill()
		return false
	}
	members := p.Descendants()
	signalAll(members, signal)
	if signal == syscall.SIGTERM || signal == syscall.SIGHUP || signal == syscall.SIGINT {
		signalAll(members, syscall.SIGCONT) // a stopped process acts on nothing else
	}
	if Poll(grace, func() bool { return len(p.Descendants()) == 0 }) {
		return false
	}
	p.Kill()
	return true
}

// killPatience bounds the wait for a process that SIGKILL does not end at once,
// such as one that writes to a frozen filesystem.
const killPatience = 20 * time.Second

// reapPatience bounds the wait for the dead to be reaped.
const reapPatience = 2 * time.Second

// Kill ends the process and every descendant, and waits until they are gone.
func (p *Process) Kill() {
	p.mu.Lock()
	p.killed = true
	p.mu.Unlock()
	killAll(p.Descendants)
}

func killAll(list func() []int) {
	// Stopping first would let gVisor end the command with the SIGHUP that an
	// orphaned process group with stopped members gets.
	killed := list()
	killGroups(killed)
	Poll(killPatience, func() bool {
		members := stopAll(list)
		signalAll(members, syscall.SIGKILL)
		killed = append(killed, members...)
		return len(members) == 0
	})
	// Until it is reaped, a process still counts against the limit.
	Poll(reapPatience, func() bool {
		killed = slices.DeleteFunc(killed, func(pid int) bool { return syscall.Kill(pid, 0) != nil })
		return len(killed) == 0
	})
}

// killGroups kills the process group of each process. A group dies in one step,
// whereas a fork bomb outgrows a kill of one process after another.
func killGroups(pids []int) {
	killed := map[int]bool{0: true, 1: true, unix.Getpgrp(): true}
	for _, pid := range pids {
		if group, err := unix.Getpgid(pid); err == nil && !killed[group] {
			killed[group] = true
			_ = syscall.Kill(-group, syscall.SIGKILL) // it may have ended
		}
	}
}

// stopAll stops processes until no new one appears, and lists them. A fork
// bomb refills every place that a kill frees, but stopped processes keep theirs.
func stopAll(list func() []int) []int {
	const maxPasses = 100
	stopped := map[int]bool{}
	var members []int
	for range maxPasses {
		members = list()
		fresh := slices.DeleteFunc(slices.Clone(members), func(pid int) bool { return stopped[pid] })
		if len(fresh) == 0 {
			break
		}
		signalAll(fresh, syscall.SIGSTOP)
		for _, pid := range fresh {
			stopped[pid] = true
		}
	}
	return members
}

// Poll reports whether done became true within limit. It adds up its own sleeps
// and reads no clock, since a guest's clocks jump while the machine sleeps.
func Poll(limit time.Duration, done func() bool) bool {
	const longest = 50 * time.Millisecond
	for step := time.Millisecond; !done(); step = min(2*step, longest) {
		if limit <= 0 {
			return false
		}
		time.Sleep(min(step, limit))
		limit -= step
	}
	return true
}
