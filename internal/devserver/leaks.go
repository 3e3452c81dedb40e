package devserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/datadir"
)

// Processes returns the host processes of a machine, by its id in the API.
func Processes(data datadir.Dir, id string) ([]int, error) {
	parent, names, err := runs(data)
	var pids []int
	for _, run := range names {
		if belongs(run, id) {
			more, listErr := parent.Child(run).PIDs()
			pids, err = append(pids, more...), errors.Join(err, listErr)
		}
	}
	return pids, err
}

func runs(data datadir.Dir) (*cgroup.Group, []string, error) {
	parent, err := cgroup.New(data.Cgroup())
	if err != nil {
		return nil, nil, err
	}
	names, err := parent.Children()
	return parent, names, err
}

func belongs(run, id string) bool {
	return strings.HasPrefix(run, strings.TrimPrefix(id, "sprite-")+".")
}

// PoolFiles lists the paths in an area of the pool, such as "snapshots", less
// the files of the boot cache, of cached steps and of backups.
func (s *Server) PoolFiles(area string) []string {
	paths, _ := filepath.Glob(filepath.Join(s.Data.Pool(), area, "*")) // the pattern is well formed
	return slices.DeleteFunc(paths, func(path string) bool {
		kind, _, _ := strings.Cut(filepath.Base(path), "-")
		return kind == "template" || kind == "step" || kind == "backup"
	})
}

// CheckLeaks compares what the host holds with what the server's machines need.
// No operation may be in progress. With an object store, the pool may hold less.
func (s *Server) CheckLeaks(ctx context.Context) error {
	machines, err := s.Client.ListMachines(ctx, client.ListOptions{})
	if err != nil {
		return err
	}
	volumes, err := s.Client.Volumes(ctx)
	if err != nil {
		return err
	}
	live, disks, snapshots := 0, len(volumes), 0
	for _, m := range machines {
		checkpoints, err := s.Client.Machine(m.Name).Checkpoints(ctx)
		if err != nil {
			return err
		}
		disks += 1 + len(checkpoints)
		for _, c := range checkpoints {
			if c.Memory {
				snapshots++
			}
		}
		switch m.State {
		case client.Running, client.Paused:
			live++
		case client.Hibernated:
			snapshots++
		}
	}
	images, err := s.Client.Images(ctx)
	if err != nil {
		return err
	}
	for _, img := range images {
		if img.Template != nil {
			disks++
			if img.Template.Memory {
				snapshots++
			}
		}
	}
	_, cgroups, err := runs(s.Data)
	runDirs, _ := filepath.Glob(filepath.Join(s.Data.Run(), "machines", "*")) // the pattern is well formed
	compare := func(what string, have []string, want int) {
		if len(have) != want {
			err = errors.Join(err, fmt.Errorf("the machines need %d %s, and the host has %d: %v", want, what, len(have), have))
		}
	}
	compare("cgroups", cgroups, live)
	compare("run directories", runDirs, live)
	compare("runtime directories", s.PoolFiles("runtimes"), live)
	stored := slices.ContainsFunc(machines, func(m client.MachineInfo) bool { return m.Backup != nil })
	for area, want := range map[string]int{"disks": disks, "snapshots": snapshots} {
		if have := s.PoolFiles(area); !stored || len(have) > want {
			compare(area, have, want)
		}
	}
	return err
}

// CheckReleased fails if the host holds anything for a data directory, apart from
// the directory itself.
func CheckReleased(data datadir.Dir) error {
	var left []string
	for _, name := range []string{data.Cgroup(), data.WatchdogCgroup()} {
		if group, err := cgroup.New(name); err != nil {
			return err
		} else if group.Exists() {
			left = append(left, "cgroup "+group.Path())
		}
	}
	for _, dir := range []string{data.Run(), data.Watchdog()} {
		if _, err := os.Stat(dir); err == nil {
			left = append(left, dir)
		}
	}
	tables, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is well formed
	for _, table := range append(tables, "/proc/self/mountinfo") {
		text, _ := os.ReadFile(table) // a loop device may have gone since
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, string(data)+"/") || strings.Contains(line, data.Run()) {
				left = append(left, table+": "+strings.TrimSpace(line))
			}
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("left on the host:\n%s", strings.Join(left, "\n"))
	}
	return nil
}
