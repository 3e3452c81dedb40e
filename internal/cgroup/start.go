package cgroup

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/process"
)

// Start starts cmd inside the group, in a session of its own and, unless netns
// is empty, in the network namespace at that path. The process is never outside
// them, not even for its first instruction. The caller waits for cmd.
func (g *Group) Start(cmd *exec.Cmd, netns string) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	if g.v2 || hasHierarchy(systemdHybrid) {
		dir, err := os.Open(g.dir(systemdHybrid)) // under v2 there is only one
		if err != nil {
			return err
		}
		defer dir.Close()
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
	}
	// A child inherits the namespace and the v1 groups of the thread that forks.
	return process.OnSpareThread(func() error {
		if err := g.moveThread(netns); err != nil {
			return err
		}
		return cmd.Start()
	})
}

// Rejoin moves a process into the group that it is already in. The first move in a
// while waits some 10 ms for the kernel and the next ones do not, so this spares a
// program that is about to move itself the wait.
func (g *Group) Rejoin(pid int) error { return g.write("pids", "cgroup.procs", strconv.Itoa(pid)) }

func (g *Group) moveThread(netns string) error {
	if netns != "" {
		ns, err := os.Open(netns)
		if err != nil {
			return err
		}
		defer ns.Close()
		if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter network namespace %s: %w", netns, err)
		}
	}
	if g.v2 {
		return nil
	}
	for _, c := range v1Controllers {
		if err := g.write(c, "tasks", "0"); err != nil {
			return err
		}
	}
	if hasHierarchy(systemdV1) {
		return g.write(systemdV1, "tasks", "0")
	}
	return nil
}
