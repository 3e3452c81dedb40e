package docker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// startPatience is how long a daemon may take to open its socket. Emulation on a
	// busy host needs minutes.
	startPatience = 5 * time.Minute
	// toolPatience bounds a program that readies the kernel.
	toolPatience = 10 * time.Second
	// maxLogBytes is the size from which a start replaces the log before this one.
	maxLogBytes = 1 << 20
)

// daemon is one run of dockerd.
type daemon struct {
	process  *proc.Process
	settings settings
	socket   string
	stopped  atomic.Bool // on request

	settled  chan struct{} // closed when it answers, or has failed to start
	failure  error
	failedAt time.Time
	ended    chan struct{}
	code     int
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (d *daemon) alive() bool { return d != nil && !isClosed(d.ended) }

// wasTooSlow reports whether a settled daemon gave up on its containerd, which it does
// after 15 seconds. A starved machine does better with the programs in its cache.
func (d *daemon) wasTooSlow() bool {
	return d.failure != nil && strings.Contains(d.failure.Error(), "timeout waiting for containerd")
}

// justFailedWith spares the three connections of one docker command a failed start each.
func (d *daemon) justFailedWith(u settings) bool {
	return d != nil && isClosed(d.settled) && !d.wasTooSlow() && time.Since(d.failedAt) < time.Second && reflect.DeepEqual(d.settings, u)
}

func (s *Supervisor) startLocked(settings settings) (*daemon, error) {
	if pid := s.runningDaemon(); pid != 0 {
		return nil, fmt.Errorf("a dockerd that was started by hand runs as process %d; use its socket, or end it", pid)
	}
	s.admitUsers()
	output, err := s.openLog()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	logStart, _ := output.Seek(0, io.SeekEnd) // or the whole log is searched

	bin := s.path(privateDir + "/bin")
	if err := errors.Join(os.RemoveAll(s.path(privateDir)), os.MkdirAll(bin, 0o700)); err != nil {
		return nil, err
	}
	defaults, err := s.config.Kernel.ready(setUp{Supervisor: s, settings: settings, bin: bin, output: output})
	if err != nil {
		return nil, fmt.Errorf("ready the machine for Docker: %w", err)
	}
	defaults.CgroupParent = s.config.Spawner.AdmitContainers()
	d := &daemon{settings: settings, socket: s.path(privateDir + "/docker.sock"), settled: make(chan struct{}), ended: make(chan struct{})}
	merged := s.path(privateDir + "/daemon.json")
	if err := os.WriteFile(merged, settings.merge(defaults, d.socket), 0o600); err != nil {
		return nil, err
	}
	if d.process, err = s.spawn(output, s.findProgram("dockerd"), "--config-file", merged); err != nil {
		return nil, fmt.Errorf("start dockerd: %w", err)
	}
	go func() {
		d.code = d.process.Wait().Code
		d.process.Release()
		close(d.ended)
	}()
	go func() {
		defer close(d.settled)
		if !proc.Poll(startPatience, func() bool { return !d.alive() || d.answers() }) {
			d.process.Kill()
			<-d.ended
		}
		if !d.alive() {
			d.failedAt = time.Now()
			d.failure = fmt.Errorf("dockerd did not start (status %d): %s; its log is %s", d.code, s.lastWords(logStart), logPath)
		}
	}()
	return d, nil
}

// spawn starts a program as root.
func (s *Supervisor) spawn(output *os.File, args ...string) (*proc.Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	path := "PATH=" + s.path(privateDir+"/bin") + ":" + strings.Join(programDirs, ":")
	root := account.User{Name: "root", Home: "/root", Shell: "/bin/sh"}
	return s.config.Spawn(wire.Command{Args: args, Dir: "/", Env: []string{path}}, root, [3]int{int(null.Fd()), int(output.Fd()), int(output.Fd())})
}

// stop kills the containers that outlast grace, so that the daemon can still record
// their end. It does not wait long for that.
func (d *daemon) stop(grace time.Duration, spawner *proc.Spawner) {
	if d.stopped.Store(true); !d.alive() {
		return
	}
	ended := func() bool { return !d.alive() }
	_ = syscall.Kill(d.process.PID, syscall.SIGTERM) // it may have ended
	if !proc.Poll(grace, ended) {
		spawner.KillContainers()
		proc.Poll(grace/4, ended)
	}
}

// openLog falls back on no log, so that Docker can be used to clear a full disk.
func (s *Supervisor) openLog() (*os.File, error) {
	path := s.path(logPath)
	if info, err := os.Lstat(path); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(path, path+".1")
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o640)
	if err != nil {
		return os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	}
	_ = f.Chown(0, int(s.config.User().GID))
	return f, nil
}

// lastWords returns the log's last line, if that came after the offset.
func (s *Supervisor) lastWords(offset int64) string {
	const most = 1024
	var tail []byte
	if f, err := openFile(s.path(logPath)); err == nil {
		defer f.Close()
		end, _ := f.Seek(0, io.SeekEnd)
		tail, _ = io.ReadAll(io.NewSectionReader(f, max(offset, end-most), most))
	}
	if tail = bytes.TrimSpace(tail); len(tail) == 0 {
		return "it gave no reason"
	}
	return string(tail[bytes.LastIndexByte(tail, '\n')+1:])
}

var liveDockerd = regexp.MustCompile(`^\d+ \(dockerd\) [^Z]`)

// runningDaemon returns the process id of the dockerd that the usual file names, or 0.
func (s *Supervisor) runningDaemon() int {
	text, _ := readFile(s.path(pidFile)) // then there is none
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	if pid <= 0 || !isDaemon(pid) {
		return 0
	}
	return pid
}

func isDaemon(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // then it has ended
	return liveDockerd.Match(stat)
}

// openFile does not wait for a FIFO's writer.
func openFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// readFile reads a small regular file.
func readFile(path string) ([]byte, error) {
	const maxBytes = 1 << 20
	f, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil, fmt.Errorf("%s is not a regular file of up to 1 MiB", path)
	}
	return io.ReadAll(io.LimitReader(f, maxBytes))
}
