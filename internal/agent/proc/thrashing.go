package proc

import (
	"errors"
	"log"
	"time"

	"golang.org/x/sys/unix"
)

// Linux kills for memory only once it can reclaim nothing. It can always drop the
// code that a program has just read back in, so a VM that is all but full may
// do little else for minutes, and the offender never takes its last page.
const (
	// stallTrigger asks the kernel to tell, at most once a second, when processes have
	// waited for memory for 0.4 s of it.
	stallTrigger = "some 400000 1000000\x00"
	// stallGap ends a run of such reports, and stallPatience is how long one may last.
	stallGap, stallPatience = 3 * time.Second, 4 * time.Second
	// workingRoom is the least in which programs' code fits. With more, a stall is
	// only heavy use of files.
	workingRoom = 16 << 20
)

// EndThrashing kills the largest process whenever the VM has stalled for a while with
// no memory left. It does not return unless the kernel refuses to report stalls.
func EndThrashing(spawner *Spawner, cgroups *UnifiedCgroups) {
	fd, err := unix.Open("/proc/pressure/memory", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		_, err = unix.Write(fd, []byte(stallTrigger))
	}
	var stall stall
	for err == nil || errors.Is(err, unix.EINTR) {
		events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLPRI}}
		if _, err = unix.Poll(events, -1); events[0].Revents&unix.POLLERR != 0 {
			err = unix.ENODEV
		}
		// To kill a small process would free too little to help.
		if err == nil && stall.hopeless(time.Now(), cgroups.room()) && spawner.killLargest(workingRoom) {
			stall.since = time.Now()
		}
	}
	log.Printf("cannot watch for thrashing: %v", err)
}

// stall is a run of reports that came while there was no room.
type stall struct{ since, last time.Time }

// hopeless takes a report, and says whether the run has lasted too long.
func (s *stall) hopeless(now time.Time, room int64) bool {
	if room >= workingRoom {
		*s = stall{}
		return false
	}
	if now.Sub(s.last) > stallGap {
		s.since = now
	}
	s.last = now
	return now.Sub(s.since) >= stallPatience
}
