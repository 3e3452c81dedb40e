// Package cgroup limits, measures, freezes and kills the host processes of one machine,
// on cgroup v1 and v2.
package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	root          = "/sys/fs/cgroup"
	cpuPeriod     = 100_000 // microseconds
	removeTimeout = 10 * time.Second
)

// On a v1 host, systemd goes by these hierarchies to say which unit a process is in.
// It kills a unit's processes with the unit, and moves them into the unit's groups
// of the other hierarchies, so a machine has to leave its server's unit.
const (
	systemdV1     = "systemd"
	systemdHybrid = "unified"
)

func hasHierarchy(name string) bool {
	return unix.Access(filepath.Join(root, name, "cgroup.procs"), unix.W_OK) == nil
}

var (
	v1Controllers = []string{"cpu", "cpuacct", "memory", "pids"}
	v2Controllers = []string{"cpu", "memory", "pids"}
)

// Group names a cgroup, which may not exist yet.
type Group struct {
	path string
	v2   bool
	// top replaces the root of the hierarchies, in tests.
	top string
}

// Limits bounds everything in a group together.
type Limits struct {
	CPUs        int
	MemoryBytes int64
	Processes   int // threads count too
}

// New names the group at path, below the root of each hierarchy. It fails if
// the host lacks a controller that the limits need.
func New(path string) (*Group, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(root, &st); err != nil {
		return nil, fmt.Errorf("no cgroups at %s: %w", root, err)
	}
	g := &Group{path: path, v2: st.Type == unix.CGROUP2_SUPER_MAGIC}
	if !g.v2 {
		for _, c := range v1Controllers {
			if _, err := os.Stat(filepath.Join(root, c, "tasks")); err != nil {
				return nil, fmt.Errorf("the cgroup v1 controller %q is not mounted in %s", c, root)
			}
		}
		return g, nil
	}
	have, err := os.ReadFile(filepath.Join(root, "cgroup.controllers"))
	if err != nil {
		return nil, err
	}
	for _, c := range v2Controllers {
		if !slices.Contains(strings.Fields(string(have)), c) {
			return nil, fmt.Errorf("the cgroup v2 controller %q is not available in %s", c, root)
		}
	}
	return g, nil
}

// Child names the group called name inside g.
func (g *Group) Child(name string) *Group {
	return &Group{path: filepath.Join(g.path, name), v2: g.v2, top: g.top}
}

// Path is the group's absolute path within a hierarchy.
func (g *Group) Path() string { return "/" + g.path }

// Version is 1 or 2.
func (g *Group) Version() int {
	if g.v2 {
		return 2
	}
	return 1
}

func (g *Group) dir(controller string) string {
	if g.v2 {
		controller = ""
	}
	return filepath.Join(cmp.Or(g.top, root), controller, g.path)
}

func (g *Group) write(controller, file, value string) error {
	return os.WriteFile(filepath.Join(g.dir(controller), file), []byte(value), 0)
}

func (g *Group) read(controller, file string) (string, error) {
	text, err := os.ReadFile(filepath.Join(g.dir(controller), file))
	return strings.TrimSpace(string(text)), err
}

// removed reports whether err says that a group is gone. One that goes after its file was
// looked up gives ENODEV.
func removed(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

// Create makes the group and its parents. It may be repeated.
func (g *Group) Create() error {
	if !g.v2 {
		for _, c := range v1Controllers {
			if err := os.MkdirAll(g.dir(c), 0o755); err != nil {
				return err
			}
		}
		for _, hierarchy := range []string{systemdV1, systemdHybrid} {
			if hasHierarchy(hierarchy) {
				if err := os.MkdirAll(g.dir(hierarchy), 0o755); err != nil {
					return err
				}
			}
		}
		return nil
	}
	parent := &Group{v2: true}
	for name := range strings.SplitSeq(g.path, "/") {
		if err := parent.write("", "cgroup.subtree_control", "+"+strings.Join(v2Controllers, " +")); err != nil {
			return err
		}
		parent = parent.Child(name)
		if err := os.MkdirAll(parent.dir(""), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// SetLimits replaces the group's limits. Swap counts as memory, on a host that
// accounts for it.
func (g *Group) SetLimits(l Limits) error {
	quota, period := strconv.Itoa(l.CPUs*cpuPeriod), strconv.Itoa(cpuPeriod)
	memory := strconv.FormatInt(l.MemoryBytes, 10)
	pids := g.write("pids", "pids.max", strconv.Itoa(l.Processes))
	if g.v2 {
		return errors.Join(pids,
			g.write("cpu", "cpu.max", quota+" "+period),
			g.write("memory", "memory.max", memory),
			g.writeSwap("memory.swap.max", "0"))
	}
	return errors.Join(pids,
		g.write("cpu", "cpu.cfs_period_us", period),
		g.write("cpu", "cpu.cfs_quota_us", quota),
		// The limit with swap may never be below the one without.
		g.writeSwap("memory.memsw.limit_in_bytes", "-1"),
		g.write("memory", "memory.limit_in_bytes", memory),
		g.writeSwap("memory.memsw.limit_in_bytes", memory))
}

// Favor gives the group a hundred times the usual share of busy processors.
func (g *Group) Favor() error {
	if g.v2 {
		return g.write("cpu", "cpu.weight", "10000")
	}
	return g.write("cpu", "cpu.shares", "102400")
}

func (g *Group) writeSwap(file, value string) error {
	if _, err := os.Stat(filepath.Join(g.dir("memory"), file)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return g.write("memory", file, value)
}

// CPUTime returns the processor time that the group has used.
func (g *Group) CPUTime() (time.Duration, error) {
	file, format, unit := "cpuacct.usage", "%d", time.Nanosecond
	if g.v2 {
		file, format, unit = "cpu.stat", "usage_usec %d", time.Microsecond
	}
	text, err := g.read("cpuacct", file)
	if err != nil {
		return 0, err
	}
	var used int64
	_, err = fmt.Sscanf(text, format, &used)
	return time.Duration(used) * unit, err
}

// MemoryUsed returns the bytes charged to the group, its page cache included.
func (g *Group) MemoryUsed() (int64, error) {
	file := "memory.usage_in_bytes"
	if g.v2 {
		file = "memory.current"
	}
	text, err := g.read("memory", file)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}

// PIDs lists the group's processes. A group that does not exist has none.
func (g *Group) PIDs() ([]int, error) {
	pids, err := g.list("pids")
	if !g.v2 || err != nil {
		return pids, err
	}
	frozen, err := g.icebox().list("pids")
	if err != nil || len(frozen) == 0 && len(pids) > 0 {
		return pids, err
	}
	thawed, err := g.list("pids") // a thaw may have moved them between the two looks
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(pids, frozen, thawed)))), err
}

func (g *Group) list(controller string) ([]int, error) {
	text, err := g.read(controller, "cgroup.procs")
	if removed(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var pids []int
	for field := range strings.FieldsSeq(text) {
		// One of our own threads is in the group for a moment during Start, and
		// a process of another pid namespace is listed as 0.
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}

// Children lists the names of the groups inside g, in any hierarchy.
func (g *Group) Children() ([]string, error) {
	var names []string
	for _, dir := range g.existingDirs() {
		entries, err := os.ReadDir(dir)
		if err != nil && !removed(err) {
			return nil, err
		}
		for _, e := range entries {
			if e.IsDir() {
				names = append(names, e.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Exists reports whether the group is there, in any hierarchy.
func (g *Group) Exists() bool { return len(g.existingDirs()) > 0 }

// existingDirs looks in every v1 hierarchy, since runsc joins them all.
func (g *Group) existingDirs() []string {
	dirs, _ := filepath.Glob(g.dir("*")) // fails only on a malformed pattern
	return dirs
}

// Kill kills every process in the group and waits until it is empty. Those that are
// frozen run no further.
func (g *Group) Kill(ctx context.Context) error {
	for {
		pids, err := g.PIDs()
		if err != nil || len(pids) == 0 {
			return err
		}
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL) // one that resists shows up in the next round
		}
		g.letDie(pids)
		select {
		case <-ctx.Done():
			return fmt.Errorf("processes %v of cgroup %s do not die: %w", pids, g.path, ctx.Err())
		case <-time.After(time.Millisecond):
		}
	}
}

// Remove deletes the empty group. One that is already gone is fine.
func (g *Group) Remove() error {
	var errs []error
	deadline := time.Now().Add(removeTimeout)
	for _, dir := range append([]string{g.icebox().dir(freezer)}, g.existingDirs()...) {
		err := unix.Rmdir(dir)
		// A dying process leaves the list a little before it leaves the group.
		for errors.Is(err, unix.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
			err = unix.Rmdir(dir)
		}
		if err != nil && !removed(err) {
			errs = append(errs, fmt.Errorf("remove cgroup %s: %w", dir, err))
		}
	}
	return errors.Join(errs...)
}
