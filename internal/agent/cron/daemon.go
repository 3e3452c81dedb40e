package cron

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A cron daemon that the user starts takes over the running of entries. These are
// the files by which Debian's tells of itself.
const (
	daemonPIDFile = "/run/crond.pid"
	rebootMark    = "/run/crond.reboot"
)

// daemonLook is how long a daemon may take to look at the clock after a wake.
const daemonLook = time.Minute + 2*time.Second

// claimReboot reports whether the @reboot entries are ours to run, and keeps a
// daemon from running them too.
func claimReboot(root string) bool {
	f, err := os.OpenFile(root+rebootMark, os.O_CREATE|os.O_EXCL, 0)
	if err == nil {
		f.Close()
	}
	return !os.IsExist(err)
}

var liveDaemon = regexp.MustCompile(`^\d+ \(crond?\) [^Z]`)

// findDaemon returns the process id of a running daemon, or 0. Trying its lock
// instead could make one that is starting give up.
func findDaemon(root string) int {
	text, _, _ := readFile(root + daemonPIDFile)
	pid, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0
	}
	if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); !liveDaemon.Match(stat) {
		return 0
	}
	return pid
}

// leaveTo counts as a job until the daemon has seen the time and has no child left.
func (s *Scheduler) leaveTo(daemon int, now time.Time) {
	s.logf(now, "the entries that are due are left to the cron daemon, process %d", daemon)
	end, ok := s.status.begin(now)
	if !ok {
		return
	}
	go func() {
		defer end()
		for time.Sleep(daemonLook); hasChildren(daemon) && !s.status.superseded(now); {
			time.Sleep(5 * time.Second)
		}
	}()
}

// hasChildren goes through the process table, since a kernel need not list children.
func hasChildren(pid int) bool {
	all, _ := os.ReadDir("/proc") // a partial list is of use too
	for _, process := range all {
		stat, _ := os.ReadFile("/proc/" + process.Name() + "/stat") // not all are processes
		fields := strings.Fields(string(stat)[strings.LastIndexByte(string(stat), ')')+1:])
		if len(fields) > 1 && fields[0] != "Z" && fields[1] == strconv.Itoa(pid) {
			return true
		}
	}
	return false
}
