package docker

import (
	"fmt"
	"os"
	"time"
)

// Kernel is what differs between the boundaries: Sandbox or VM.
type Kernel interface {
	// showData makes the daemon's files appear at their path.
	showData(setUp) error
	// ready comes before each start of a daemon.
	ready(setUp) (defaults, error)
}

// setUp is what a Kernel works with.
type setUp struct {
	*Supervisor
	settings settings
	// bin is first on the daemon's PATH, and output is its log.
	bin    string
	output *os.File
}

// run runs a short program as root.
func (s setUp) run(output *os.File, args ...string) error {
	process, err := s.spawn(output, args...)
	if err != nil {
		return err
	}
	defer process.Release()
	defer time.AfterFunc(toolPatience, process.Kill).Stop()
	if code := process.Wait().Code; code != 0 {
		return fmt.Errorf("%s failed with status %d; its output is in %s", args[0], code, logPath)
	}
	return nil
}
