package devserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/datadir"
)

const restockPatience = 30 * time.Second

// Processes returns the host processes of a machine, by its id in the API.
func Processes(data datadir.Dir, id string) ([]int, error) {
	parent, names, err := runs(data)
	var pids []int
	for _, run := range names {
		if belongs(data, run, id) {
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

// PoolFiles lists the paths in an area of the pool, such as "snapshots", less
// the files of the stock, of the boot cache, of cached steps and of backups.
func (s *Server) PoolFiles(area string) []string {
	paths, _ := filepath.Glob(filepath.Join(s.Data.Pool(), area, "*")) // the pattern is well formed
	return slices.DeleteFunc(s.lessStock(paths), func(path string) bool {
		kind, _, _ := strings.Cut(filepath.Base(path), "-")
		return kind == "template" || kind == "step" || kind == "backup"
	})
}

// lessStock leaves out the runs that are in stock, and their disks.
func (s *Server) lessStock(paths []string) []string {
	ready, spare := Stock(s.Data)
	return slices.DeleteFunc(paths, func(path string) bool {
		name := filepath.Base(path)
		return slices.Contains(ready, name) || slices.Contains(ready, "ready-"+name) || slices.Contains(spare, name)
	})
}

// stockSize is how many runs the server's flags let it keep in stock.
func (s *Server) stockSize() (size int) {
	for i, arg := range s.options.Args {
		if (arg == "--ready" || arg == "--spare") && i+1 < len(s.options.Args) {
			count, _ := strconv.Atoi(s.options.Args[i+1]) // the server has accepted it
			size += count
		}
	}
	return size
}

// CheckLeaks compares what the host holds with what the server's machines need.
// No operation may be in progress. With an object store, the pool may hold less.
// A server with a stock gets the time to finish what it is adding to that.
func (s *Server) CheckLeaks(ctx context.Context) error {
	for deadline := time.Now().Add(restockPatience); ; time.Sleep(20 * time.Millisecond) {
		if err := s.checkLeaks(ctx); err == nil || s.stockSize() == 0 || time.Now().After(deadline) {
			return err
		}
	}
}

func (s *Server) checkLeaks(ctx context.Context) error {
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
	if ready, spare := Stock(s.Data); len(ready)+len(spare) > s.stockSize() {
		compare("runs in stock", append(ready, spare...), s.stockSize())
	}
	compare("cgroups", s.lessStock(cgroups), live)
	compare("run directories", s.lessStock(runDirs), live)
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
