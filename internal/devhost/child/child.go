// Package child runs the servers that tests and tools start, so that none outlives them.
package child

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Process is a program that was started, and may have ended.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs cmd, which is killed if this process dies. A program that changes its user
// loses that, and must ask for it again.
func Start(cmd *exec.Cmd) (*Process, error) {
	p, started := &Process{cmd: cmd, exited: make(chan struct{})}, make(chan error)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	go func() {
		runtime.LockOSThread() // the program dies with the thread that started it
		// Ending the thread would kill the other programs that it once started.
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		_ = cmd.Wait() // Stop returns the status
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop sends a signal and waits for the end. After patience it sends last. It only
// returns the status of a process that has ended.
func (p *Process) Stop(signal, last os.Signal, patience time.Duration) *os.ProcessState {
	_ = p.cmd.Process.Signal(signal)
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = p.cmd.Process.Signal(last)
		<-p.exited
	}
	return p.cmd.ProcessState
}

// Kill is "kill -9", and waits for the end. It does nothing to a nil Process.
func (p *Process) Kill() {
	if p != nil {
		p.Stop(syscall.SIGKILL, syscall.SIGKILL, 0)
	}
}
