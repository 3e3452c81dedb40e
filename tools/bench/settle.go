package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/devserver"
)

// The servers are quiet once they have used at most quietCPU in so many windows in a row.
// A machine that does nothing uses some of that.
const (
	quietWindow    = 100 * time.Millisecond
	quietCPU       = 25 * time.Millisecond
	quietWindows   = 2
	settlePatience = 2 * time.Minute
)

// settle waits for what the servers do in the background, such as replacing what they keep
// ready. That would otherwise take the processor from the next run, which may be a baseline's.
func (b *benchmark) settle() error {
	deadline := time.Now().Add(settlePatience)
	before, err := b.cpuTime()
	for quiet := 0; err == nil && quiet < quietWindows; {
		if time.Now().After(deadline) {
			return fmt.Errorf("the server has not been quiet for %v, so nothing can be timed", settlePatience)
		}
		if err := bench.Sleep(b.ctx, quietWindow); err != nil {
			return err
		}
		var now time.Duration
		now, err = b.cpuTime()
		if quiet++; now-before > quietCPU {
			quiet = 0
		}
		before = now
	}
	return err
}

func (b *benchmark) cpuTime() (total time.Duration, _ error) {
	for _, server := range b.servers {
		own, ownErr := processTime(server.PID())
		machines, err := machinesTime(server)
		if err := errors.Join(ownErr, err); err != nil {
			return 0, err
		}
		total += own + machines
	}
	return total, nil
}

func machinesTime(server *devserver.Server) (time.Duration, error) {
	group, err := cgroup.New(server.Data.Cgroup())
	if err != nil {
		return 0, err
	}
	used, err := group.CPUTime()
	if errors.Is(err, fs.ErrNotExist) { // it has had no machine
		return 0, nil
	}
	return used, err
}

// processTime includes that of the children that have ended.
func processTime(pid int) (time.Duration, error) {
	const tick, utimeField = 10 * time.Millisecond, 11
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	_, afterName, _ := strings.Cut(string(stat), ") ")
	var user, system, childUser, childSystem time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(afterName)[utimeField:], " "), &user, &system, &childUser, &childSystem)
	return (user + system + childUser + childSystem) * tick, err
}
