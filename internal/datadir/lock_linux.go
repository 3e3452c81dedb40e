package datadir

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ErrInUse means that another process holds the data directory.
var ErrInUse = errors.New("in use by another roost")

// Lock takes the directory for this process, until it closes the result or dies.
func (d Dir) Lock() (io.Closer, error) {
	f, err := os.OpenFile(d.join("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// Unlike flock, this kind of lock is not shared with a child that has been
	// forked and has yet to exec, so it ends exactly when we do.
	err = unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return nil, fmt.Errorf("%s is %w; stop that one, or choose another directory with --data", d, ErrInUse)
	}
	return nil, fmt.Errorf("lock %s: %w", d, err)
}

// LockSetup waits until no other process installs into the directory. A server
// may be running meanwhile.
func (d Dir) LockSetup() (io.Closer, error) { return d.lockSetup(unix.LOCK_EX) }

// TryLockSetup is LockSetup without the wait: it returns nil if the lock is taken.
func (d Dir) TryLockSetup() (io.Closer, error) {
	lock, err := d.lockSetup(unix.LOCK_EX | unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil
	}
	return lock, err
}

func (d Dir) lockSetup(how int) (io.Closer, error) {
	f, err := os.OpenFile(d.join("setup.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), how); err != nil {
		f.Close()
		return nil, fmt.Errorf("lock %s: %w", d, err)
	}
	return f, nil
}
