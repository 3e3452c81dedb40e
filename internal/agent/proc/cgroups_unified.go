package proc

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// UnifiedCgroups is a VM's cgroup v2 tree. A command's group is roost/commands/N
// or, when that pool is full, roost/reserve/N.
type UnifiedCgroups struct {
	groups
	top, main, reserve string
	oomKills           atomic.Int64
}

// NewUnifiedCgroups sets up the tree in the cgroup2 filesystem at root.
func NewUnifiedCgroups(root string) (*UnifiedCgroups, error) {
	top := filepath.Join(root, "roost")
	c := &UnifiedCgroups{top: top, main: top + "/commands", reserve: top + "/reserve"}
	return c, errors.Join(
		os.MkdirAll(c.main, 0o755),
		os.MkdirAll(c.reserve, 0o755),
		writeSmall(root+"/cgroup.subtree_control", "+pids +memory"),
		writeSmall(top+"/cgroup.subtree_control", "+pids"),
	)
}

// LimitProcesses implements Cgroups.
func (c *UnifiedCgroups) LimitProcesses(n int) error {
	return errors.Join(
		writeSmall(c.main+"/pids.max", pidsMax(n-reserveOf(n))),
		writeSmall(c.reserve+"/pids.max", strconv.Itoa(reserveOf(n))),
	)
}

// LimitMemory bounds the memory of all commands together.
func (c *UnifiedCgroups) LimitMemory(bytes int64) error {
	return writeSmall(c.top+"/memory.max", strconv.FormatInt(bytes, 10))
}

func (c *UnifiedCgroups) newOOMKill() bool {
	var buf [512]byte
	events, err := readSmall(c.top+"/memory.events", buf[:])
	kills := field(events, "oom_kill")
	return err == nil && c.oomKills.Swap(kills) < kills
}

func (c *UnifiedCgroups) fork(attr *syscall.SysProcAttr, fork func() (int, error)) (int, string, error) {
	into := func(group string) (int, error) {
		fd, err := unix.Open(group, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, errNoCgroup
		}
		defer unix.Close(fd)
		attr.UseCgroupFD, attr.CgroupFD = true, fd
		defer func() { attr.UseCgroupFD = false }()
		return fork()
	}
	pid, group, err := c.within(c.main, into)
	if errors.Is(err, syscall.EAGAIN) {
		return c.within(c.reserve, into)
	}
	return pid, group, err
}
