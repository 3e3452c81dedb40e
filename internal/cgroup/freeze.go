package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	freezer = "freezer"
	// forkedWithoutExec is PF_FORKNOEXEC, among a process's flags.
	forkedWithoutExec = 0x40
)

// CanFreeze fails on a host that has no freezer.
func (g *Group) CanFreeze() error {
	if !g.v2 && !hasHierarchy(freezer) {
		return fmt.Errorf("the cgroup v1 controller %q is not mounted in %s", freezer, root)
	}
	return nil
}

// Freeze stops the group's processes, and reports whether it has. It leaves alone a group that
// is empty or in the midst of Start: until its child has a program, the caller of Start could
// not even collect garbage, and so never thaw it. For that reason too, never freeze a parent.
func (g *Group) Freeze() (bool, error) {
	pids, err := g.members()
	if err != nil || !slices.ContainsFunc(pids, hasProgram) {
		return false, err
	}
	if g.v2 {
		err := g.write(freezer, "cgroup.freeze", "1")
		return err == nil, err
	}
	if err := os.MkdirAll(g.dir(freezer), 0o755); err != nil {
		return false, err
	}
	if err := g.write(freezer, "freezer.state", "FROZEN"); err != nil {
		return false, err
	}
	// Processes join this hierarchy only now, and may fork until they have.
	for moved := map[int]bool{}; ; {
		pids, err := g.members()
		if err != nil {
			return false, err
		} else if len(pids) == 0 { // it ended meanwhile, and Remove may have come already
			_ = os.Remove(g.dir(freezer))
			return false, nil
		}
		if pids = slices.DeleteFunc(pids, func(pid int) bool { return moved[pid] }); len(pids) == 0 {
			return true, nil
		}
		for _, pid := range pids {
			moved[pid] = true
			if err := g.write(freezer, "cgroup.procs", strconv.Itoa(pid)); err != nil && g.holds(pid) {
				return false, err
			}
		}
	}
}

// Thaw undoes Freeze. It does nothing to a group that is not frozen, or not there.
func (g *Group) Thaw() error {
	file, value := "freezer.state", "THAWED"
	if g.v2 {
		file, value = "cgroup.freeze", "0"
	}
	if err := g.write(freezer, file, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// letDie takes killed processes out of v1's freezer, where they would ignore the signal.
// Unlike a thaw, this lets nothing else of the group run.
func (g *Group) letDie(pids []int) {
	if g.v2 {
		return
	}
	if state, err := g.read(freezer, "freezer.state"); err == nil && state != "THAWED" {
		for _, pid := range pids {
			_ = (&Group{top: g.top}).write(freezer, "cgroup.procs", strconv.Itoa(pid)) // as with the signal
		}
	}
}

// members is PIDs without another process that has a thread here for its Start.
func (g *Group) members() ([]int, error) {
	pids, err := g.PIDs()
	return slices.DeleteFunc(pids, func(pid int) bool { return !g.holds(pid) }), err
}

// holds reports whether a process's main thread is in the group.
func (g *Group) holds(pid int) bool {
	text, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "cgroup")) // one that has ended is in none
	return bytes.Contains(text, []byte(":"+g.Path()+"\n"))
}

func hasProgram(pid int) bool {
	stat, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "stat")) // one that has ended has none
	const flagsField = 6                                                      // counted from the one after the name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= flagsField {
		return false
	}
	flags, err := strconv.ParseUint(fields[flagsField], 10, 64)
	return err == nil && flags&forkedWithoutExec == 0
}
