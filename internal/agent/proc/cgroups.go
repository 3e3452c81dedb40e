package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// The process limit is split between two pools. A command starts in the reserve
// only when the main pool is full, so that whatever filled it can be looked at
// and ended.
const (
	mainPool    = "commands"
	reservePool = "reserve"
	maxReserve  = 16
)

// Cgroups holds the guest's commands.
//
// On Linux that is one cgroup v2 tree, roost/POOL/N. gVisor has only v1, and its
// process limits do not cover child groups. So there a command joins a pool in
// the pids hierarchy and a group of its own in a second one.
type Cgroups struct {
	limits   string // the directory of the pools
	tracking string // v1 only: the second hierarchy
	next     atomic.Uint64
	oomKills atomic.Int64

	mu        sync.Mutex
	lingering []string // groups that outlive their command
}

// NewCgroupsV2 sets up the tree in the cgroup2 filesystem at root.
func NewCgroupsV2(root string) (*Cgroups, error) {
	c := &Cgroups{limits: filepath.Join(root, "roost")}
	if err := c.makePools(); err != nil {
		return nil, err
	}
	return c, errors.Join(
		writeSmall(filepath.Join(root, "cgroup.subtree_control"), "+pids +memory"),
		writeSmall(filepath.Join(c.limits, "cgroup.subtree_control"), "+pids"),
	)
}

// NewCgroupsV1 sets up groups in the pids hierarchy and in any other, both given
// by the directory of the group that this process is in.
func NewCgroupsV1(pids, tracking string) (*Cgroups, error) {
	c := &Cgroups{limits: filepath.Join(pids, "roost"), tracking: filepath.Join(tracking, "roost")}
	return c, errors.Join(c.makePools(), os.MkdirAll(c.tracking, 0o755))
}

func (c *Cgroups) makePools() error {
	return errors.Join(
		os.MkdirAll(filepath.Join(c.limits, mainPool), 0o755),
		os.MkdirAll(filepath.Join(c.limits, reservePool), 0o755),
	)
}

// LimitProcesses bounds the processes and threads of all commands together.
// Zero lifts the limit.
func (c *Cgroups) LimitProcesses(n int) error {
	main, reserve := "max", min(maxReserve, n/8)
	if n > 0 {
		main = strconv.Itoa(n - reserve)
	}
	return errors.Join(
		writeSmall(filepath.Join(c.limits, mainPool, "pids.max"), main),
		writeSmall(filepath.Join(c.limits, reservePool, "pids.max"), strconv.Itoa(reserve)),
	)
}

// LimitMemory bounds the memory of all commands together, on v2.
func (c *Cgroups) LimitMemory(bytes int64) error {
	return writeSmall(filepath.Join(c.limits, "memory.max"), strconv.FormatInt(bytes, 10))
}

// newOOMKill reports whether the kernel has killed for memory since the last call.
func (c *Cgroups) newOOMKill() bool {
	var buf [512]byte
	events, err := readSmall(filepath.Join(c.limits, "memory.events"), buf[:])
	kills := field(events, "oom_kill")
	return err == nil && c.oomKills.Swap(kills) < kills
}

// errNoCgroup means that the fork was not tried.
var errNoCgroup = errors.New("no cgroup")

// fork calls fork so that its child is born in a new group, which it returns.
func (c *Cgroups) fork(attr *syscall.SysProcAttr, fork func() (int, error)) (pid int, group string, err error) {
	pid, group, err = c.forkInPool(mainPool, attr, fork)
	if errors.Is(err, syscall.EAGAIN) {
		pid, group, err = c.forkInPool(reservePool, attr, fork)
	}
	if errors.Is(err, errNoCgroup) {
		// Root may unmount or remove the groups, and still needs a way in.
		pid, err = fork()
	}
	return pid, group, err
}

func (c *Cgroups) forkInPool(name string, attr *syscall.SysProcAttr, fork func() (int, error)) (pid int, group string, err error) {
	pool, id := filepath.Join(c.limits, name), strconv.FormatUint(c.next.Add(1), 10)
	group = filepath.Join(pool, id)
	if c.tracking != "" {
		group = filepath.Join(c.tracking, id)
	}
	if err := os.Mkdir(group, 0o755); err != nil {
		return 0, "", fmt.Errorf("%w: %w", errNoCgroup, err)
	}
	if c.tracking != "" {
		pid, err = c.forkV1(pool, group, fork)
	} else {
		pid, err = forkV2(group, attr, fork)
	}
	if err != nil {
		c.release(group)
		return 0, "", err
	}
	return pid, group, nil
}

func forkV2(group string, attr *syscall.SysProcAttr, fork func() (int, error)) (int, error) {
	fd, err := unix.Open(group, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errNoCgroup, err)
	}
	defer unix.Close(fd)
	attr.UseCgroupFD, attr.CgroupFD = true, fd
	defer func() { attr.UseCgroupFD = false }()
	return fork()
}

// forkV1 forks from a thread that has joined the groups. Go starts no thread
// from a locked one, so none of the agent's is ever born under the limit.
func (c *Cgroups) forkV1(pool, group string, fork func() (int, error)) (int, error) {
	join := func(a, b string) error {
		return errors.Join(writeSmall(a+"/tasks", "0"), writeSmall(b+"/tasks", "0"))
	}
	runtime.LockOSThread()
	defer func() {
		// A thread that cannot leave stays locked and ends with its goroutine.
		if join(filepath.Dir(c.limits), filepath.Dir(c.tracking)) == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := join(pool, group); err != nil {
		return 0, fmt.Errorf("%w: %w", errNoCgroup, err)
	}
	return fork()
}

// release removes a group, or keeps it for later if it still has members. Each
// call also tries the two that have waited longest.
func (c *Cgroups) release(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := min(2, len(c.lingering))
	due := append([]string{group}, c.lingering[:n]...)
	c.lingering = c.lingering[n:]
	for _, group := range due {
		if err := unix.Rmdir(group); err != nil && !errors.Is(err, unix.ENOENT) {
			c.lingering = append(c.lingering, group)
		}
	}
}

// cgroupMembers lists the processes in a group and in those below it.
func cgroupMembers(group string) []int {
	var pids []int
	// A group that has vanished has no members, so errors mean nothing.
	_ = filepath.WalkDir(group, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			procs, _ := os.ReadFile(filepath.Join(path, "cgroup.procs"))
			for word := range strings.FieldsSeq(string(procs)) {
				if pid, _ := strconv.Atoi(word); pid > 0 {
					pids = append(pids, pid)
				}
			}
		}
		return nil
	})
	return pids
}
