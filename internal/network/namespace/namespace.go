// Package namespace makes, enters and removes network namespaces that are kept
// alive by a bind mount on a file.
package namespace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// Create makes a network namespace in which only the loopback has IPv6, mounts it
// on the new file path, and runs setup inside it as Do would. After a failure the
// caller calls Remove.
func Create(path string, setup func() error) error {
	// Mknod opens no descriptor that a concurrent fork could inherit.
	if err := unix.Mknod(path, unix.S_IFREG|0o400, 0); err != nil {
		return fmt.Errorf("create %s: %w", path, err)
	}
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		if err := unix.Mount(threadNamespace, path, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount a network namespace on %s: %w", path, err)
		}
		err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("turn off IPv6 in a network namespace: %w", err)
		}
		return setup()
	})
}

// Do runs fn on a thread that is inside the namespace at path. Sockets that fn
// opens and processes that it starts stay there; goroutines that it starts run
// outside. An empty path means the process's own namespace.
func Do(path string, fn func() error) error {
	if path == "" {
		return fn()
	}
	target, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("open network namespace: %w", err)
	}
	defer target.Close()
	return onSpareThread(func() error {
		if err := unix.Setns(int(target.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter network namespace %s: %w", path, err)
		}
		return fn()
	})
}

// Open returns what open makes inside the namespace at path, such as a
// listener or a connection.
func Open[T any](path string, open func() (T, error)) (opened T, err error) {
	err = Do(path, func() (err error) {
		opened, err = open()
		return err
	})
	return opened, err
}

// Remove unmounts and deletes path, if it exists. The kernel frees the
// namespace and its devices once no process or socket is left in it.
func Remove(path string) error {
	err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("unmount %s: %w", path, err)
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// onSpareThread runs fn on a locked thread, whose namespace fn may change.
func onSpareThread(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// /proc/self shows the main thread's namespace, so it must never move.
			// While it is held here, the next goroutine gets another thread.
			defer runtime.UnlockOSThread()
			result <- onSpareThread(fn)
			return
		}
		result <- runAndReturn(fn)
	}()
	return <-result
}

// runAndReturn unlocks the thread only once it is back in its own namespace.
// Ending the thread every time would be simpler, but would send the
// parent-death signal to any child that the thread once started.
func runAndReturn(fn func() error) error {
	home, err := os.Open(threadNamespace)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	err = fn()
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}
