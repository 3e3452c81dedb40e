// Package process follows a host process that may not be our child, across
// restarts of the server.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrGone means that the process has ended, or was never recorded.
var ErrGone = errors.New("the process has ended")

// Process is a handle on one process. It never comes to mean another, even
// when the pid is used again.
type Process struct {
	pid  int
	fd   *os.File // a pidfd
	done chan struct{}
}

// Record writes a file from which Open finds the process again.
func Record(pidFile string, pid int) error {
	born, err := birth(pid)
	if err != nil {
		return err
	}
	if err := os.WriteFile(pidFile+".new", fmt.Appendf(nil, "%d %s\n", pid, born), 0o600); err != nil {
		return err
	}
	return os.Rename(pidFile+".new", pidFile)
}

// Open returns the process that Record described, or ErrGone.
func Open(pidFile string) (*Process, error) {
	text, err := os.ReadFile(pidFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrGone
	} else if err != nil {
		return nil, err
	}
	var pid int
	var born string
	if _, err := fmt.Sscan(string(text), &pid, &born); err != nil {
		return nil, fmt.Errorf("%w: %s is damaged", ErrGone, pidFile)
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, ErrGone // the last two: the number is now a thread's
	} else if err != nil {
		return nil, fmt.Errorf("open process %d: %w", pid, err)
	}
	if now, err := birth(pid); err != nil || now != born || ended(uintptr(fd)) {
		unix.Close(fd)
		return nil, ErrGone
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, err
	}
	p := &Process{pid: pid, fd: os.NewFile(uintptr(fd), "pidfd"), done: make(chan struct{})}
	go p.watch()
	return p, nil
}

// watch waits in Go's poller, so a followed process costs no thread.
func (p *Process) watch() {
	if raw, err := p.fd.SyscallConn(); err == nil && raw.Read(ended) == nil {
		close(p.done)
	}
}

func ended(pidfd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// birth tells a process from every other that has had its pid.
func birth(pid int) (string, error) {
	boot, err := BootID()
	if err != nil {
		return "", err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrGone, err)
	}
	const startTime = 19 // counted from the field after the name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime {
		return "", fmt.Errorf("process %d has a short stat line", pid)
	}
	return boot + "/" + fields[startTime], nil
}

// BootID changes each time the host boots.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id)), err
}

// PID returns the process id.
func (p *Process) PID() int { return p.pid }

// Done is closed when the process ends, unless Close came first.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal sends sig. A process that has ended takes it without complaint.
func (p *Process) Signal(sig unix.Signal) error {
	select {
	case <-p.done:
		return nil
	default:
	}
	raw, err := p.fd.SyscallConn()
	if err != nil {
		return err
	}
	var sent error
	if err := raw.Control(func(fd uintptr) { sent = unix.PidfdSendSignal(int(fd), sig, nil, 0) }); err != nil {
		return err
	}
	if sent != nil && !errors.Is(sent, unix.ESRCH) {
		return fmt.Errorf("signal process %d: %w", p.pid, sent)
	}
	return nil
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill(ctx context.Context) error {
	if err := p.Signal(unix.SIGKILL); err != nil {
		return err
	}
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for process %d to die: %w", p.pid, ctx.Err())
	}
}

// Close drops the handle and leaves the process alone. It may be repeated.
func (p *Process) Close() error {
	if err := p.fd.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// DiskIO returns the bytes that a process has read from and written to storage.
func DiskIO(pid int) (read, written int64, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	if err != nil {
		return 0, 0, err
	}
	for line := range strings.Lines(string(text)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ": "); key {
		case "read_bytes":
			read, err = strconv.ParseInt(value, 10, 64)
		case "write_bytes":
			written, err = strconv.ParseInt(value, 10, 64)
		}
		if err != nil {
			return 0, 0, err
		}
	}
	return read, written, nil
}
