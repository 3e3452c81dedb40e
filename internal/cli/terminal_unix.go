//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// watchSize reports that the terminal's size may have changed, until stop is called.
func watchSize() (changed <-chan os.Signal, stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH)
	return signals, func() { signal.Stop(signals) }
}

// enableEscapes has nothing to do: these terminals always obey escape sequences.
func enableEscapes() (restore func()) { return func() {} }
