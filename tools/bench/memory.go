package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/devserver"
)

const idleTime = 5 * time.Second

// memory has a server of its own, which no earlier measure has grown. One machine alone
// bears all of the pages of the programs that machines share.
func (b *benchmark) memory() ([]row, error) {
	const count = 50
	server, lab, err := b.ownServer(stocked("gvisor", "1"))
	if err != nil {
		return nil, err
	}
	var rows []row
	var machines []*bench.Machine
	grow := func(to int) error {
		for len(machines) < to {
			m, err := lab.New(b.ctx, 0)
			if err != nil {
				return err
			}
			machines = append(machines, m)
		}
		return nil
	}
	weigh := func(label string, targetMiB float64, among int, processes func() ([]int, error)) error {
		mib, err := b.idleMemory(processes)
		rows = append(rows, sizeRow(label, 1, mib/float64(among), targetMiB))
		return err
	}
	own := func(count int) func() ([]int, error) {
		return func() ([]int, error) { return b.processesOf(server, machines[:count]) }
	}
	all := func() ([]int, error) { return allProcesses(server) }
	for _, step := range []func() error{
		func() error { return grow(1) },
		func() error { return weigh("Host memory of an idle machine alone, without the server", 40, 1, own(1)) },
		func() error { return grow(10) },
		func() error { return weigh("Host memory of one of ten, without the server", 40, 10, own(10)) },
		func() error { return grow(count) },
		func() error { return weigh("Host memory of one of 50, with its share of the server", 25, count, all) },
		func() error {
			return bench.AtOnce(count, func(i int) error {
				_, err := machines[i].Pause(b.ctx)
				return err
			})
		},
		func() error { return weigh("↳ once they are paused", 25, count, all) },
		func() error {
			_, err := machines[0].Hibernate(b.ctx)
			return err
		},
		func() error { return weigh("Host memory of a hibernated machine, without the server", 0, 1, own(1)) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// vmMemory shares everything among the forks, their source included.
func (b *benchmark) vmMemory() ([]row, error) {
	const count = 20
	server, lab, err := b.ownServer(stocked("vm", "1"))
	if err != nil {
		return nil, err
	}
	source, err := lab.New(b.ctx, 0)
	if err != nil {
		return nil, err
	}
	copies, _, err := source.Copies(b.ctx, count)
	if err == nil {
		err = bench.AtOnce(count, func(i int) error { return copies[i].Answer(b.ctx) })
	}
	if err != nil {
		return nil, err
	}
	mib, err := b.idleMemory(func() ([]int, error) { return allProcesses(server) })
	return []row{sizeRow("Host memory of one of 20 `vm` forks, with its share of the server and the source", 1, mib/count, 50)}, err
}

func (b *benchmark) processesOf(server *devserver.Server, machines []*bench.Machine) (all []int, _ error) {
	for _, m := range machines {
		info, err := m.Info(b.ctx)
		if err != nil {
			return nil, err
		}
		pids, err := devserver.Processes(server.Data, info.ID)
		if err != nil {
			return nil, err
		}
		all = append(all, pids...)
	}
	return all, nil
}

// allProcesses are the server, its machines and whatever it keeps ready.
func allProcesses(server *devserver.Server) ([]int, error) {
	group, err := cgroup.New(server.Data.Cgroup())
	if err != nil {
		return nil, err
	}
	pids, err := processesUnder(group)
	return append(pids, server.PID()), err
}

func processesUnder(group *cgroup.Group) ([]int, error) {
	pids, pidsErr := group.PIDs()
	children, err := group.Children()
	for _, name := range children {
		more, childErr := processesUnder(group.Child(name))
		pids, err = append(pids, more...), errors.Join(err, childErr)
	}
	return pids, errors.Join(err, pidsErr)
}

// idleMemory adds up the processes' PSS. gVisor keeps a guest's memory in a memfd, whose
// pages take memory even while nothing maps them, so those count in full.
func (b *benchmark) idleMemory(processes func() ([]int, error)) (mib float64, _ error) {
	if err := bench.Sleep(b.ctx, idleTime); err != nil {
		return 0, err
	}
	pids, err := processes()
	if err != nil {
		return 0, err
	}
	var shared, inMemfds float64
	counted, memfds := map[int]bool{}, map[uint64]bool{}
	for _, pid := range pids {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if counted[pid] || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) { // it has ended since
			continue
		}
		counted[pid] = true
		pss, pssErr := mebibytesIn(rollup, "Pss")
		shmem, shmemErr := mebibytesIn(rollup, "Pss_Shmem")
		if err := errors.Join(err, pssErr, shmemErr); err != nil {
			return 0, fmt.Errorf("the memory of process %d: %w", pid, err)
		}
		mib, shared = mib+pss-shmem, shared+shmem
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
		for _, file := range files {
			var stat syscall.Stat_t
			if name, _ := os.Readlink(file); strings.HasPrefix(name, "/memfd:") && syscall.Stat(file, &stat) == nil && !memfds[stat.Ino] {
				memfds[stat.Ino], inMemfds = true, inMemfds+float64(stat.Blocks)*512/(1<<20)
			}
		}
	}
	return mib + max(shared, inMemfds), nil
}

// mebibytesIn reads a line such as "Pss: 512 kB" from a file of /proc.
func mebibytesIn(text []byte, key string) (float64, error) {
	var kib float64
	_, line, _ := strings.Cut(string(text), "\n"+key+":")
	_, err := fmt.Sscan(line, &kib)
	return kib / 1024, err
}
