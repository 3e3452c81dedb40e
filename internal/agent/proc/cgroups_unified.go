package proc

import (
	"bytes"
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

// room returns how much more the commands could take, from files' cache and swap too.
func (c *UnifiedCgroups) room() int64 {
	var buf [8192]byte
	read := func(path string) []byte {
		text, _ := readSmall(path, buf[:])
		return text
	}
	number := func(path string) int64 {
		n, _ := strconv.ParseInt(string(bytes.TrimSpace(read(path))), 10, 64) // 0 for "max"
		return n
	}
	meminfo := read("/proc/meminfo")
	room, swap := field(meminfo, "MemAvailable:")<<10, field(meminfo, "SwapFree:")<<10
	if limit := number(c.top + "/memory.max"); limit > 0 {
		free := limit - number(c.top+"/memory.current")
		stat := read(c.top + "/memory.stat")
		room = min(room, free+field(stat, "active_file")+field(stat, "inactive_file"))
	}
	return room + swap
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
