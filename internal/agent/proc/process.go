package proc

import (
	"errors"
	"os"
	"slices"
	"sync"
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

	reaper  *Reaper
	cgroups *Cgroups

	mu      sync.Mutex
	running map[*Process]struct{}
}

// NewSpawner returns a Spawner. With nil cgroups there are no limits, and a
// command's descendants are those that stay in its session or below it.
func NewSpawner(reaper *Reaper, cgroups *Cgroups) *Spawner {
	return &Spawner{reaper: reaper, cgroups: cgroups, running: map[*Process]struct{}{}}
}

// Process is a started command. It leads a session and a process group.
type Process struct {
	PID int

	spawner *Spawner
	tty     bool
	cgroup  string // empty without one
	exited  <-chan syscall.WaitStatus

	mu          sync.Mutex
	killed      bool // by the agent, for another reason than memory
	outOfMemory bool
}

// Start is syscall.ForkExec. The caller must Wait for the process and then
// Release it.
func (s *Spawner) Start(path string, args []string, attr *syscall.ProcAttr) (*Process, error) {
	p := &Process{spawner: s, tty: attr.Sys.Setctty}
	attr.Sys.Setsid = true
	fork := func() (int, error) { return syscall.ForkExec(path, args, attr) }
	var err error
	p.PID, p.exited, err = s.reaper.watch(func() (pid int, err error) {
		if s.cgroups == nil {
			return fork()
		}
		pid, p.cgroup, err = s.cgroups.fork(attr.Sys, fork)
		return pid, err
	})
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

// Result says how a process ended.
type Result struct {
	// Code is 128+n after signal n.
	Code int
	// OutOfMemory is set if it or a descendant was killed for its memory.
	OutOfMemory bool
}

// Wait returns when the process itself has ended. Call it once.
func (p *Process) Wait() Result {
	status := <-p.exited
	result := Result{Code: status.ExitStatus()}
	if status.Signaled() {
		result.Code = 128 + int(status.Signal())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	result.OutOfMemory = p.outOfMemory
	if result.Code == 128+int(syscall.SIGKILL) && !p.killed && p.cgroup != "" {
		result.OutOfMemory = result.OutOfMemory || p.spawner.cgroups.newOOMKill()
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
	for _, pid := range p.members() {
		if session, err := unix.Getsid(pid); err == nil && session == p.PID {
			_ = syscall.Kill(pid, syscall.SIGWINCH) // it may have ended
		}
	}
}

// members lists the process and its descendants, less those that have ended.
func (p *Process) members() []int {
	if p.cgroup == "" {
		return family(snapshot(), p.PID)
	}
	// The thread that forks passes through the cgroup.
	return slices.DeleteFunc(cgroupMembers(p.cgroup), func(pid int) bool { return pid == os.Getpid() })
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
	members := p.members()
	signalAll(members, signal)
	if signal == syscall.SIGTERM || signal == syscall.SIGHUP || signal == syscall.SIGINT {
		signalAll(members, syscall.SIGCONT) // a stopped process acts on nothing else
	}
	if Poll(grace, func() bool { return len(p.members()) == 0 }) {
		return false
	}
	p.Kill()
	return true
}

// killPatience bounds the wait for a process that SIGKILL does not end at once,
// such as one that writes to a frozen filesystem.
const killPatience = 20 * time.Second

// Kill ends the process and every descendant, and waits until they are gone.
func (p *Process) Kill() {
	p.mu.Lock()
	p.killed = true
	p.mu.Unlock()
	Poll(killPatience, func() bool {
		members := p.stopMembers()
		signalAll(members, syscall.SIGKILL)
		return len(members) == 0
	})
}

// stopMembers stops the members until no new one appears, and lists them. A fork
// bomb refills every place that a kill frees, but stopped processes keep theirs.
func (p *Process) stopMembers() []int {
	const maxPasses = 100
	stopped := map[int]bool{}
	var members []int
	for range maxPasses {
		members = p.members()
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
