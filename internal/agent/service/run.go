package service

import (
	"sync"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/agent/proc"
)

const (
	// orphanGrace is the time between SIGTERM and SIGKILL for what a service leaves
	// behind, which could keep its port from the next run.
	orphanGrace = 2 * time.Second

	// A program has settled when settleLooks in a row find all of its threads
	// waiting, as those of a server do once it listens, or after settleLimit.
	settleLooks    = 3
	settleInterval = 20 * time.Millisecond
	settleLimit    = 5 * time.Second
)

// run is one attempt to run a service's program. It exists before the attempt is
// made, so that others can wait for it.
type run struct {
	// begun is closed when there is a process or will be none, and over when its
	// end has been published.
	begun, over chan struct{}
	terminating sync.WaitGroup // added to only before exited
	watching    sync.Once
	settled     chan struct{}

	// The supervisor's mu guards these. The first two are fixed once it has begun.
	process *proc.Process
	started time.Time
	exited  bool
}

func newRun() *run {
	return &run{begun: make(chan struct{}), over: make(chan struct{}), settled: make(chan struct{})}
}

func (r *run) end() {
	if !isClosed(r.begun) {
		close(r.begun)
	}
	close(r.over)
}

// terminateLocked sets about ending the process and its descendants.
func (r *run) terminateLocked(grace time.Duration) {
	switch {
	case r.process == nil || isClosed(r.over):
	case !r.exited:
		r.terminating.Go(func() { r.process.Terminate(syscall.SIGTERM, grace) })
	default: // an earlier call still waits for descendants, and may have more patience
		go r.process.Terminate(syscall.SIGTERM, grace)
	}
}

// awaitSettled returns when the program has done its starting up or has failed,
// or when cancel is closed.
func (r *run) awaitSettled(cancel <-chan struct{}) {
	r.watching.Do(func() { go r.watchSettling() })
	select {
	case <-r.settled:
	case <-cancel:
	}
}

func (r *run) watchSettling() {
	defer close(r.settled)
	if <-r.begun; r.process == nil {
		return
	}
	for quiet := 0; quiet < settleLooks && time.Since(r.started) < settleLimit && !isClosed(r.over); {
		time.Sleep(settleInterval)
		if quiet++; r.process.Working() {
			quiet = 0
		}
	}
}
