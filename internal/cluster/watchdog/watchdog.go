// Package watchdog freezes a node's machines when its lease runs out. It is a process of its
// own, so that it does so whatever has become of the server.
//
// All that the two share is a deadline on CLOCK_BOOTTIME: machines run before it and are frozen
// after it. So a word that comes late thaws nothing, and either process may be replaced at any
// time. A watchdog outlasts upgrades, so the form of that deadline must never change.
package watchdog

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/datadir"
)

// How often the watchdog looks for another deadline and, after it, for runtimes that have just started.
const (
	thawedPoll = 200 * time.Millisecond
	frozenPoll = 20 * time.Millisecond
)

// freezers is how many machines are frozen at once. Each freeze is mostly waiting, and all must
// fit in the last fifth of the lease.
const freezers = 64

// Now is the time since the host booted, with any that it spent suspended.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every supported kernel has that clock
	return time.Duration(now.Nano())
}

// deadlineLink is a symbolic link to a number of nanoseconds. Unlike a file's, its
// replacement waits for no disk where /run is on one.
func deadlineLink(data datadir.Dir) string { return filepath.Join(data.Watchdog(), "deadline") }

func pidFile(data datadir.Dir) string { return filepath.Join(data.Watchdog(), "pid") }

// deadline has passed if it cannot be read.
func deadline(data datadir.Dir) time.Duration {
	text, _ := os.Readlink(deadlineLink(data))
	nanoseconds, _ := strconv.ParseInt(text, 10, 64)
	return time.Duration(nanoseconds)
}

// Run is the watchdog's process. It returns only if its directory is gone, with the machines frozen.
func Run(data datadir.Dir, log *slog.Logger) error {
	machines, err := cgroup.New(data.Cgroup())
	if err != nil {
		return err
	}
	// A host that is short of memory is where it is needed. A container may refuse this.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)

	k := keeper{machines: machines, log: log, frozen: map[string]bool{}}
	for {
		wake := Now() + frozenPoll
		if until := deadline(data); Now() < until {
			k.report(k.thaw())
			wake = min(until, Now()+thawedPoll)
		} else {
			k.report(k.freeze())
			if _, err := os.Stat(data.Watchdog()); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
		}
		at := unix.NsecToTimespec(int64(wake))
		_ = unix.ClockNanosleep(unix.CLOCK_BOOTTIME, unix.TIMER_ABSTIME, &at, nil) // a signal only wakes it early
	}
}

// keeper knows what it has done to the machines' groups. It starts out knowing nothing.
type keeper struct {
	machines *cgroup.Group
	log      *slog.Logger
	frozen   map[string]bool
	thawed   bool
	lastErr  string
}

func (k *keeper) freeze() error {
	k.thawed = false
	before := len(k.frozen)
	names, err := k.machines.Children()
	var (
		mu       sync.Mutex
		freezing errgroup.Group
	)
	freezing.SetLimit(freezers)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return k.frozen[name] }) {
		freezing.Go(func() error {
			frozen, err := k.machines.Child(name).Freeze()
			if err != nil {
				return fmt.Errorf("freeze %s: %w", name, err)
			} else if frozen {
				mu.Lock()
				defer mu.Unlock()
				k.frozen[name] = true
			}
			return nil
		})
	}
	err = errors.Join(err, freezing.Wait())
	if more := len(k.frozen) - before; more > 0 {
		k.log.Warn("this node has no lease, so the watchdog has frozen its machines", "machines", more)
	}
	return err
}

func (k *keeper) thaw() error {
	if k.thawed {
		return nil
	}
	clear(k.frozen)
	names, err := k.machines.Children()
	for _, name := range names {
		err = errors.Join(err, k.machines.Child(name).Thaw())
	}
	k.thawed = err == nil
	return err
}

// report logs a failure once, however often it is retried.
func (k *keeper) report(err error) {
	if err != nil && err.Error() != k.lastErr {
		k.lastErr = err.Error()
		k.log.Error("the watchdog has failed, and tries again", "error", err)
	}
}
