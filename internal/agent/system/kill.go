package system

import (
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/proc"
)

// KillAll kills every other process, and waits a moment for them to go.
func (s *System) KillAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // fails only when there is nobody to signal
	proc.Poll(shutdownGrace, s.reaper.Childless)
}
