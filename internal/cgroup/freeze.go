package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	freezer = "freezer"
	// settleTimeout is how long Freeze waits to see what a helper that is at work does next.
	settleTimeout = 100 * time.Millisecond
)

// icebox is the group inside g that is always frozen. Processes are frozen by a move into it.
func (g *Group) icebox() *Group { return g.Child("frozen") }

// CanFreeze fails on a host that has no freezer.
func (g *Group) CanFreeze() error {
	if !g.v2 && !hasHierarchy(freezer) {
		return fmt.Errorf("the cgroup v1 controller %q is not mounted in %s", freezer, root)
	}
	return nil
}

// Freeze stops the group's processes, and reports whether it has. Two kinds would not survive that:
//
// A group in the midst of Start is left alone. Until its child has a program, the caller of
// Start cannot even collect garbage, and so could never thaw it.
//
// gVisor's helpers wait for orders in an exit_group that seccomp holds up, and are killed if
// that wait is broken. They run no code of the guest's, and only the frozen kernel can wake them.
func (g *Group) Freeze() (bool, error) {
	members, err := g.members()
	program := slices.IndexFunc(members, func(m member) bool { return !m.forked })
	if err != nil || program < 0 {
		return false, err
	}
	if err := g.makeIcebox(); err != nil {
		return false, err
	}
	nice, frozen := members[program].nice, map[int]bool{}
	// Programs come first, so that helpers get no more orders. Until then, they may also fork.
	for programsOnly, patience := true, time.Now().Add(settleTimeout); ; programsOnly = false {
		done := !programsOnly
		for _, m := range members {
			if frozen[m.pid] || m.forked && programsOnly {
				continue
			}
			call := ""
			if m.forked {
				call = m.systemCall()
			}
			if call == strconv.Itoa(unix.SYS_EXIT_GROUP) {
				continue
			}
			done = false
			// What runs the guest's code is nicer than the rest, and need not be waited for.
			if call == "running" && m.nice <= nice && time.Now().Before(patience) {
				time.Sleep(time.Millisecond)
				continue
			}
			if err := g.icebox().admit(m.pid); err != nil {
				return false, err
			}
			frozen[m.pid] = true
		}
		if done {
			return true, nil
		}
		if members, err = g.members(); err != nil {
			return false, err
		} else if len(members) == 0 { // it ended meanwhile, and Remove may have come already
			_ = unix.Rmdir(g.icebox().dir(freezer))
			if !g.v2 {
				_ = unix.Rmdir(g.dir(freezer))
			}
			return false, nil
		}
	}
}

func (g *Group) makeIcebox() error {
	box := g.icebox()
	if g.v2 {
		if err := os.Mkdir(box.dir(freezer), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return box.write(freezer, "cgroup.freeze", "1")
	}
	if err := os.MkdirAll(box.dir(freezer), 0o755); err != nil {
		return err
	}
	return box.write(freezer, "freezer.state", "FROZEN")
}

// admit moves a process here, in the freezer's hierarchy. One that has ended is fine.
func (g *Group) admit(pid int) error {
	if err := g.write(freezer, "cgroup.procs", strconv.Itoa(pid)); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

// Thaw undoes Freeze. It does nothing to a group that is not frozen, or not there.
func (g *Group) Thaw() error {
	pids, err := g.icebox().list(freezer)
	for _, pid := range pids {
		err = errors.Join(err, g.admit(pid))
	}
	return err
}

// letDie takes killed processes out of v1's freezer, where they would ignore the signal.
// Unlike a thaw, this lets nothing else of the group run.
func (g *Group) letDie(killed []int) {
	if g.v2 {
		return
	}
	frozen, _ := g.icebox().list(freezer) // as with the signal, the next round tells
	for _, pid := range frozen {
		if slices.Contains(killed, pid) {
			_ = g.admit(pid)
		}
	}
}

// member is a process of a group.
type member struct {
	pid, nice int
	// forked says that it has not run a program of its own.
	forked bool
}

// members leaves out a process that only has a thread here, for its Start.
func (g *Group) members() (members []member, _ error) {
	const (
		flagsField, niceField = 6, 16 // counted from the one after the name
		forkedWithoutExec     = 0x40
	)
	pids, err := g.PIDs()
	for _, pid := range pids {
		m := member{pid: pid}
		groups, stat := m.read("cgroup"), m.read("stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		inside := bytes.Contains(groups, []byte(":"+g.Path()+"\n")) || bytes.Contains(groups, []byte(":"+g.icebox().Path()+"\n"))
		if inside && len(fields) > niceField {
			flags, _ := strconv.ParseUint(fields[flagsField], 10, 64) // the kernel wrote both
			m.nice, _ = strconv.Atoi(fields[niceField])
			m.forked = flags&forkedWithoutExec != 0
			members = append(members, m)
		}
	}
	return members, err
}

// read returns nothing once the process has ended.
func (m member) read(file string) []byte {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", m.pid, file))
	return text
}

// systemCall is the number of the one that the process waits in, or "running".
func (m member) systemCall() string {
	call, _, _ := strings.Cut(strings.TrimSpace(string(m.read("syscall"))), " ")
	return call
}
