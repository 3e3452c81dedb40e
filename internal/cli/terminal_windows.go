package cli

import (
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// watchSize reports that the terminal's size may have changed, until stop is
// called. Windows has no signal for it.
func watchSize() (changed <-chan time.Time, stop func()) {
	ticker := time.NewTicker(250 * time.Millisecond)
	return ticker.C, ticker.Stop
}

// enableEscapes has the console obey escape sequences. One that cannot shows them.
func enableEscapes() (restore func()) {
	console := windows.Handle(os.Stdout.Fd())
	var mode uint32
	if windows.GetConsoleMode(console, &mode) != nil {
		return func() {}
	}
	_ = windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
	return func() { _ = windows.SetConsoleMode(console, mode) }
}
