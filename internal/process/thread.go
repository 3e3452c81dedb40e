package process

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// OnSpareThread runs f on a thread that ends with it, so f may change the thread's
// namespaces, root and groups for good.
func OnSpareThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end. Holding it keeps the retry off it.
			defer runtime.UnlockOSThread()
			done <- OnSpareThread(f)
			return
		}
		done <- f()
	}()
	return <-done
}
