package gvisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// nextRoot is the directory in an empty root on which the real one is mounted.
const nextRoot = "next"

// gofer is the process of runsc's that opens the guest's mounts for the sandbox. It has a
// mount namespace of its own, and the guest's root for its root.
type gofer struct{ *process.Process }

func findGofer(spec driver.Spec) (*gofer, error) {
	f := files(spec.RunDir)
	if !exists(f.gofer()) {
		text, err := os.ReadFile(f.containerState())
		if err != nil {
			return nil, err
		}
		var state struct{ GoferPID int }
		if err := json.Unmarshal(text, &state); err != nil {
			return nil, err
		}
		if err := recordMember(spec, f.gofer(), state.GoferPID); err != nil {
			return nil, err
		}
	}
	p, err := process.Open(f.gofer())
	if err != nil {
		return nil, err
	}
	return &gofer{p}, nil
}

func (g *gofer) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", g.PID(), name) }

// hold lets the gofer finish starting, and returns once it has stopped.
func (g *gofer) hold(ctx context.Context) error {
	if err := g.await(ctx, g.confined); err != nil {
		return err
	}
	if err := g.Signal(unix.SIGSTOP); err != nil {
		return err
	}
	return g.await(ctx, g.stopped)
}

func (g *gofer) release() error { return g.Signal(unix.SIGCONT) }

func (g *gofer) await(ctx context.Context, done func() bool) error {
	for pause := 100 * time.Microsecond; !done(); pause = min(2*pause, 4*time.Millisecond) {
		select {
		case <-g.Done():
			return process.ErrGone
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}

// confined reports whether the gofer has entered its root, and then taken its seccomp
// filter. Before that, it has no root that holds the agent's directory.
func (g *gofer) confined() bool {
	if _, err := os.Lstat(g.proc("root" + path.Dir(guestAgent))); err != nil {
		return false
	}
	status, _ := os.ReadFile(g.proc("status")) // await sees the end of the process
	return bytes.Contains(status, []byte("\nSeccomp:\t2"))
}

func (g *gofer) stopped() bool {
	threads, _ := filepath.Glob(g.proc("task/*/stat")) // the pattern is well formed
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread) // one that has ended is not listed the next time
		if !bytes.Contains(stat, []byte(") T ")) {
			return false
		}
	}
	return len(threads) > 0
}

// changeRoot gives a stopped gofer the mount at root in place of its empty one, with the
// mounts that it had in that. It ends up as if runsc had been given root, since a gofer
// opens nothing until the sandbox asks, and pivot_root moves every process that had the
// old root.
func (g *gofer) changeRoot(root string) error {
	var open []int
	defer func() {
		for _, fd := range open {
			unix.Close(fd)
		}
	}()
	var failure error
	keep := func(fd int, err error) int {
		if failure = errors.Join(failure, err); err == nil {
			open = append(open, fd)
		}
		return fd
	}
	tree := keep(unix.OpenTree(unix.AT_FDCWD, root, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC))
	dir := keep(mountPoint(tree, path.Base(path.Dir(guestAgent)), unix.S_IFDIR))
	agent := keep(mountPoint(dir, path.Base(guestAgent), unix.S_IFREG))
	link := keep(mountPoint(dir, path.Base(guestLink), unix.S_IFDIR))
	namespace := keep(unix.Open(g.proc("ns/mnt"), unix.O_RDONLY|unix.O_CLOEXEC, 0))
	empty := keep(unix.Open(g.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0))
	select {
	case <-g.Done(): // so those two may be another process's
		failure = errors.Join(failure, process.ErrGone)
	default:
	}
	if failure == nil {
		failure = process.OnSpareThread(func() error {
			return inOrder(
				func() error { return unix.Unshare(unix.CLONE_FS) },
				func() error { return unix.Setns(namespace, unix.CLONE_NEWNS) },
				func() error { return unix.Fchdir(empty) },
				func() error { return unix.Chroot(".") },
				func() error { return unix.MoveMount(tree, "", empty, nextRoot, unix.MOVE_MOUNT_F_EMPTY_PATH) },
				// Or what is mounted in it would show on the host.
				func() error { return unix.Mount("", nextRoot, "", unix.MS_PRIVATE, "") },
				func() error { return unix.MoveMount(empty, guestAgent, agent, "", unix.MOVE_MOUNT_T_EMPTY_PATH) },
				func() error { return unix.MoveMount(empty, guestLink, link, "", unix.MOVE_MOUNT_T_EMPTY_PATH) },
				func() error { return unix.Fchdir(tree) },
				// This leaves the empty root on top of the new one.
				func() error { return unix.PivotRoot(".", ".") },
				func() error { return unix.Unmount(".", unix.MNT_DETACH) },
			)
		})
	}
	if failure != nil {
		return fmt.Errorf("give the gofer its root: %w", failure)
	}
	return nil
}

// inOrder stops at the first step that fails.
func inOrder(steps ...func() error) error {
	for i, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

// mountPoint opens a file or a directory in dir, and first makes it as runsc would if it is
// missing. The guest may have put anything there, so it follows no link.
func mountPoint(dir int, name string, kind uint32) (int, error) {
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	switch missing := errors.Is(err, unix.ENOENT); {
	case missing && kind == unix.S_IFDIR:
		err = unix.Mkdirat(dir, name, 0o777)
	case missing:
		err = unix.Mknodat(dir, name, kind|0o777, 0)
	case err == nil && st.Mode&unix.S_IFMT != kind:
		err = errors.New("it is of another kind")
	}
	if err != nil {
		return -1, fmt.Errorf("mount point %s: %w", name, err)
	}
	return unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}
