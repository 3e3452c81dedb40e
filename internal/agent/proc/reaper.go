// Package proc starts, tracks, limits and reaps the guest's processes.
package proc

import (
	"errors"
	"sync"
	"syscall"
)

// Reaper collects every child of this process, adopted orphans too. A process
// may have only one, and nothing else in it may wait for a child.
type Reaper struct {
	mu      sync.Mutex
	changed sync.Cond
	waiting map[int]chan<- syscall.WaitStatus
	// forks holds, for each fork in progress, the children that ended meanwhile.
	// One of them may be its own, whose pid it has yet to learn.
	forks     map[*exits]struct{}
	forked    uint64 // counts finished forks
	childless bool
}

type exits struct{ byPID map[int]syscall.WaitStatus }

// NewReaper starts a reaper, which runs as long as the process does.
func NewReaper() *Reaper {
	r := &Reaper{waiting: map[int]chan<- syscall.WaitStatus{}, forks: map[*exits]struct{}{}}
	r.changed.L = &r.mu
	go r.run()
	return r
}

func (r *Reaper) run() {
	for {
		r.mu.Lock()
		forked := r.forked
		r.mu.Unlock()

		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WALL, nil)
		switch {
		case err == nil:
			r.deliver(pid, status)
		case errors.Is(err, syscall.ECHILD):
			r.awaitFork(forked)
		}
	}
}

func (r *Reaper) deliver(pid int, status syscall.WaitStatus) {
	if status.Stopped() {
		return // a child that asked its parent to trace it
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if exited, ok := r.waiting[pid]; ok {
		delete(r.waiting, pid)
		exited <- status
		return
	}
	for fork := range r.forks {
		if fork.byPID == nil {
			fork.byPID = map[int]syscall.WaitStatus{}
		}
		fork.byPID[pid] = status
	}
}

func (r *Reaper) awaitFork(forked uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.forked == forked {
		r.childless = true
		r.changed.Wait()
	}
}

// Childless reports whether every child has ended. For PID 1 that means every
// other process.
func (r *Reaper) Childless() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.childless
}

// AwaitChild blocks while there is no child.
func (r *Reaper) AwaitChild() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.childless {
		r.changed.Wait()
	}
}

// watch calls fork and returns its child, with a channel for the child's status.
func (r *Reaper) watch(fork func() (int, error)) (int, <-chan syscall.WaitStatus, error) {
	var meanwhile exits
	r.mu.Lock()
	r.forks[&meanwhile] = struct{}{}
	r.mu.Unlock()

	pid, err := fork()

	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.forks, &meanwhile)
	if err != nil {
		return 0, nil, err
	}
	exited := make(chan syscall.WaitStatus, 1)
	if status, ok := meanwhile.byPID[pid]; ok {
		exited <- status
	} else {
		r.waiting[pid] = exited
	}
	r.forked++
	r.childless = false
	r.changed.Broadcast()
	return pid, exited, nil
}
