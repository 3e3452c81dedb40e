// Package filelock waits for the lock on a disk's file, which lasts for as long as a
// process or a loop device has that open file.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The kinds of lock.
const (
	Shared    = unix.LOCK_SH
	Exclusive = unix.LOCK_EX
)

// Await takes the lock, or fails after limit. It polls, since nothing interrupts flock.
func Await(ctx context.Context, file *os.File, kind int, limit time.Duration) error {
	for end := time.Now().Add(limit); ; {
		err := unix.Flock(int(file.Fd()), kind|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("lock "+file.Name(), err)
		}
		if time.Now().After(end) {
			return fmt.Errorf("%s is still in use", file.Name())
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s is still in use: %w", file.Name(), ctx.Err())
		case <-time.After(2 * time.Millisecond):
		}
	}
}
