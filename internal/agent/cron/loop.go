package cron

import (
	"errors"
	"log"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// settle lets a burst of changes to the watched directories cost one step.
const settle = 100 * time.Millisecond

// loop makes a step each minute, and whenever a crontab may have changed.
func (s *Scheduler) loop() {
	timer, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		log.Printf("cron has no timer, and may be a minute late: %v", err)
	} else {
		defer s.nudgeOn(timer, 0).Close()
	}
	// Without it, the step of each minute finds the changes.
	changes, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err == nil {
		defer s.nudgeOn(changes, settle).Close()
	}
	for !s.stopped.Load() {
		// A parent's watch tells when a directory appears or is replaced.
		for _, dir := range []string{"/etc", systemDir, path.Dir(path.Dir(spoolDir)), path.Dir(spoolDir), spoolDir} {
			const events = unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
			_, _ = unix.InotifyAddWatch(changes, s.config.Root+dir, events) // it need not exist
		}
		// Go's own timers do not count the time that a VM sleeps.
		again := unix.ItimerSpec{Value: unix.NsecToTimespec(s.step(nil).UnixNano())}
		_ = unix.TimerfdSettime(timer, unix.TFD_TIMER_ABSTIME, &again, nil)
		select {
		case <-s.poke:
		case <-time.After(time.Minute + time.Second): // the clock was set back
		}
	}
}

func (s *Scheduler) nudge() {
	select {
	case s.poke <- struct{}{}:
	default:
	}
}

// nudgeOn asks for a step whenever fd has something to read, until the returned
// file is closed.
func (s *Scheduler) nudgeOn(fd int, pause time.Duration) *os.File {
	f := os.NewFile(uintptr(fd), "cron")
	go func() {
		for buf := make([]byte, 16<<10); ; {
			if _, err := f.Read(buf); err != nil {
				if !errors.Is(err, os.ErrClosed) {
					log.Printf("cron: %v", err)
				}
				return
			}
			time.Sleep(pause)
			s.nudge()
		}
	}()
	return f
}
