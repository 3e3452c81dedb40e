package proc

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// Cgroups gives each command a group of its own, and limits all of them together.
type Cgroups interface {
	// LimitProcesses bounds the processes and threads of all commands together.
	// Zero lifts the limit.
	LimitProcesses(n int) error

	// fork calls fork so that its child is born in a new group, which it returns.
	// The error is errNoCgroup if it did not get as far as the call.
	fork(attr *syscall.SysProcAttr, fork func() (int, error)) (pid int, group string, err error)
	release(group string)
	// newOOMKill reports whether the kernel has killed for memory since the last call.
	newOOMKill() bool
	admitContainers() string
	containersDir() string
}

var errNoCgroup = errors.New("no cgroup")

// reserveOf is the part of a process limit that is kept for commands that start
// when the rest is taken, so that whatever took it can be looked at and ended.
func reserveOf(limit int) int { return min(16, limit/8) }

// groups makes and removes the groups of commands.
type groups struct {
	next atomic.Uint64

	mu        sync.Mutex
	lingering []string // groups that outlive their command
}

// within calls fork with a new group under parent, and keeps that if it succeeds.
func (g *groups) within(parent string, fork func(group string) (int, error)) (int, string, error) {
	group := filepath.Join(parent, strconv.FormatUint(g.next.Add(1), 10))
	if os.Mkdir(group, 0o755) != nil {
		return 0, "", errNoCgroup
	}
	pid, err := fork(group)
	if err != nil {
		g.release(group)
		return 0, "", err
	}
	return pid, group, nil
}

// release removes a group, or keeps it for later if it still has members. Each
// call also tries the two that have waited longest.
func (g *groups) release(group string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	n := min(2, len(g.lingering))
	due := append([]string{group}, g.lingering[:n]...)
	g.lingering = g.lingering[n:]
	for _, group := range due {
		if err := unix.Rmdir(group); err != nil && !errors.Is(err, unix.ENOENT) {
			g.lingering = append(g.lingering, group)
		}
	}
}

// cgroupMembers lists the processes in a group and in those below it.
func cgroupMembers(group string) []int {
	var pids []int
	// A group that has vanished has no members, so errors mean nothing.
	_ = filepath.WalkDir(group, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			pids = append(pids, readIDs(filepath.Join(path, "cgroup.procs"))...)
		}
		return nil
	})
	// The agent's thread that forks may be passing through.
	self := os.Getpid()
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == self })
}

func readIDs(path string) []int {
	var ids []int
	text, _ := os.ReadFile(path) // a group that has vanished has none
	for word := range strings.FieldsSeq(string(text)) {
		if id, _ := strconv.Atoi(word); id > 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// pidsMax is a limit as the pids controller takes it.
func pidsMax(n int) string {
	if n == 0 {
		return "max"
	}
	return strconv.Itoa(n)
}
