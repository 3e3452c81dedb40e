package proc

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Restrict has every later Start call f on the thread that forks, just before it
// does. That thread is used for nothing else. With nil, commands inherit the
// agent's own rights.
func (s *Spawner) Restrict(f func() error) {
	if f == nil {
		s.restrict.Store(nil)
	} else {
		s.restrict.Store(&f)
	}
}

// onSpareThread returns a function that runs f on a thread which ends with it.
func onSpareThread(f func() (int, error)) func() (int, error) {
	return func() (pid int, err error) {
		done := make(chan struct{})
		go runAndEndThread(func() {
			defer close(done)
			pid, err = f()
		})
		<-done
		return pid, err
	}
}

// runAndEndThread keeps off the main thread, which cannot end, and whose rights
// and mounts are those that /proc/self shows.
func runAndEndThread(f func()) {
	runtime.LockOSThread()
	if unix.Gettid() != unix.Getpid() {
		f()
		return
	}
	defer runtime.UnlockOSThread()
	elsewhere := make(chan struct{})
	go runAndEndThread(func() {
		close(elsewhere)
		f()
	})
	<-elsewhere
}
