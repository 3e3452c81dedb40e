package proc

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// SandboxCgroups works with gVisor's cgroup v1. Its pids controller does not count
// child groups, so all commands share one group there, and each has its own in a
// second hierarchy.
//
// That controller counts correctly but refuses only some of the forks beyond its
// limit: gVisor asks one of a task's hierarchies, picked at random. So the limit
// is enforced through RLIMIT_NPROC, and the Guard deals with root, who is exempt
// from that.
type SandboxCgroups struct {
	groups
	shared, tracking string
	limit            atomic.Int64
	hasContainers    atomic.Bool
}

// NewSandboxCgroups sets up groups in the pids hierarchy and in any other, both
// given by the directory of the group that this process is in.
func NewSandboxCgroups(pids, tracking string) (*SandboxCgroups, error) {
	c := &SandboxCgroups{shared: filepath.Join(pids, "roost"), tracking: filepath.Join(tracking, "roost")}
	return c, errors.Join(os.MkdirAll(c.shared, 0o755), os.MkdirAll(c.tracking, 0o755))
}

// LimitProcesses implements Cgroups. Commands that already run keep their rlimit.
func (c *SandboxCgroups) LimitProcesses(n int) error {
	c.limit.Store(int64(n))
	return errors.Join(limitForks(0, n-reserveOf(n)), writeSmall(c.shared+"/pids.max", pidsMax(n)))
}

// limitForks bounds what a command's first process and its descendants may bring
// their user's count to. gVisor counts that first process as root's.
func limitForks(pid, n int) error {
	limit := uint64(unix.RLIM_INFINITY)
	if n > 0 {
		limit = uint64(n - 1)
	}
	return unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil)
}

// count returns the processes and threads of all commands and containers.
func (c *SandboxCgroups) count() (total int) {
	var buf [32]byte
	for _, group := range append(c.containerGroups(), c.shared) {
		text, _ := readSmall(group+"/pids.current", buf[:]) // unreadable counts as none
		n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		total += n
	}
	return total
}

// fullest returns the group of the command or container with the most processes
// and threads, if there is one.
func (c *SandboxCgroups) fullest() (fullest string) {
	commands, _ := filepath.Glob(c.tracking + "/[0-9]*") // the pattern is valid
	counted, most := map[int]bool{}, 0
	for _, group := range append(c.containerGroups(), commands...) {
		before := len(counted)
		for _, id := range readIDs(group + "/tasks") {
			counted[id] = true
		}
		if n := len(counted) - before; n > most {
			most, fullest = n, group
		}
	}
	return fullest
}

func (*SandboxCgroups) newOOMKill() bool { return false }

func (c *SandboxCgroups) fork(_ *syscall.SysProcAttr, fork func() (int, error)) (int, string, error) {
	limit, count := int(c.limit.Load()), c.count()
	if limit > 0 && count >= limit {
		return 0, "", syscall.EAGAIN
	}
	pid, group, err := c.within(c.tracking, func(group string) (int, error) { return c.forkInto(group, fork) })
	// The rlimit also counts zombies, so it may be reached well before this count is.
	if err == nil && limit > 0 && count >= limit/2 {
		_ = limitForks(pid, limit) // it may have ended
	}
	return pid, group, err
}

// forkInto forks from a thread that has joined the groups. Go starts no thread
// from a locked one, so none of the agent's is ever born in them.
func (c *SandboxCgroups) forkInto(group string, fork func() (int, error)) (int, error) {
	join := func(a, b string) error {
		return errors.Join(writeSmall(a+"/tasks", "0"), writeSmall(b+"/tasks", "0"))
	}
	runtime.LockOSThread()
	defer func() {
		// A thread that cannot leave stays locked and ends with its goroutine.
		if join(filepath.Dir(c.shared), filepath.Dir(c.tracking)) == nil {
			runtime.UnlockOSThread()
		}
	}()
	if join(c.shared, group) != nil {
		return 0, errNoCgroup
	}
	return fork()
}
