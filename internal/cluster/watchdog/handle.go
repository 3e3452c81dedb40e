package watchdog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/process"
)

const (
	restartPause = 100 * time.Millisecond
	stopTimeout  = 30 * time.Second
)

// Watchdog is a server's hold on the process.
type Watchdog struct {
	data     datadir.Dir
	holder   string
	letGo    context.CancelFunc
	watching sync.WaitGroup
}

// Start starts the directory's watchdog unless it has one, and another whenever that ends.
// The caller must hold the directory's lock, and be roost itself.
func Start(data datadir.Dir, log *slog.Logger) (*Watchdog, error) {
	machines, err := cgroup.New(data.Cgroup())
	if err == nil {
		err = errors.Join(machines.CanFreeze(), os.MkdirAll(data.Watchdog(), 0o700))
	}
	w := &Watchdog{data: data}
	if err == nil {
		w.holder, err = holder(data)
	}
	var running *process.Process
	if err == nil {
		running, err = ensure(data)
	}
	if err != nil {
		return nil, fmt.Errorf("start the watchdog: %w", err)
	}
	var ctx context.Context
	ctx, w.letGo = context.WithCancel(context.Background())
	w.watching.Go(func() { w.keepRunning(ctx, running, log) })
	return w, nil
}

func (w *Watchdog) keepRunning(ctx context.Context, running *process.Process, log *slog.Logger) {
	for {
		select {
		case <-running.Done():
		case <-ctx.Done():
		}
		running.Close()
		for pause := restartPause; ; pause = time.Second {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			var err error
			if running, err = ensure(w.data); err == nil {
				log.Warn("the watchdog had ended, and was started again")
				break
			}
			log.Error("cannot start the watchdog", "error", err)
		}
	}
}

func holder(data datadir.Dir) (string, error) {
	link := filepath.Join(data.Watchdog(), "holder")
	if err := os.Symlink(rand.Text(), link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	id, err := os.Readlink(link)
	boot, bootErr := process.BootID() // in case /run is copied with the host's disk
	return id + "/" + boot, errors.Join(err, bootErr)
}

func ensure(data datadir.Dir) (*process.Process, error) {
	if running, err := process.Open(pidFile(data)); !errors.Is(err, process.ErrGone) {
		return running, err
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"roost", "node", "watchdog", string(data)},
		Env: []string{"GOMAXPROCS=1"}, Dir: "/",
	}
	// In the server's own cgroup it would die with the server's systemd unit or login session.
	own, err := cgroup.New(data.WatchdogCgroup())
	if err == nil {
		err = own.Create()
	}
	if err == nil {
		_ = own.Favor() // a kernel may have no weights
		err = own.Start(cmd, "")
	}
	if err != nil {
		return nil, err
	}
	err = process.Record(pidFile(data), cmd.Process.Pid)
	if err != nil {
		err = errors.Join(err, cmd.Process.Kill())
	}
	go func() { _ = cmd.Wait() }() // keepRunning hears of its end
	if err != nil {
		return nil, err
	}
	return process.Open(pidFile(data))
}

// Holder tells this host's machines from those of any copy of the data directory. It is the
// same for each server in turn, as long as machines may be running.
func (w *Watchdog) Holder() string { return w.holder }

// Allow lets the machines run until a time by Now. Calls must not overlap.
func (w *Watchdog) Allow(until time.Duration) error {
	link := deadlineLink(w.data)
	_ = os.Remove(link + ".new") // left by a crash
	if err := os.Symlink(strconv.FormatInt(int64(until), 10), link+".new"); err != nil {
		return err
	}
	return os.Rename(link+".new", link)
}

// Close leaves the watchdog running, for the next server.
func (w *Watchdog) Close() {
	w.letGo()
	w.watching.Wait()
}

// PID is the directory's watchdog, or 0 if it has none.
func PID(data datadir.Dir) int {
	running, err := process.Open(pidFile(data))
	if err != nil {
		return 0
	}
	defer running.Close()
	return running.PID()
}

// Stop ends the watchdog of a directory in which no machine runs. It may have none.
func Stop(data datadir.Dir) error {
	own, err := cgroup.New(data.WatchdogCgroup())
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		err = errors.Join(own.Kill(ctx), own.Remove())
	}
	if err != nil {
		return fmt.Errorf("stop the watchdog: %w", err)
	}
	return os.RemoveAll(data.Watchdog())
}
