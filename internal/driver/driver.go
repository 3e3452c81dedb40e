// Package driver is the contract between a machine's lifecycle and the runtime
// that separates the guest from the host.
package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"syscall"

	"github.com/roostvm/roost/internal/cgroup"
)

// ErrNotRunning is Adopt's answer when no usable runtime is left.
var ErrNotRunning = errors.New("the runtime is not running")

// ErrNotStarted marks a Start that the host made fail before the runtime was given the
// snapshot. That is not to blame, and the guest has not touched its disk.
var ErrNotStarted = errors.New("the runtime could not be started")

// NotStarted wraps err in ErrNotStarted.
func NotStarted(err error) error { return fmt.Errorf("%w: %w", ErrNotStarted, err) }

// Unreadable returns the error of reading a snapshot, as NotStarted if the host was only
// short of something.
func Unreadable(err error) error {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		return NotStarted(err)
	}
	return err
}

// Spec describes one machine to a driver. The caller makes every directory,
// mount, namespace and cgroup named here, and removes them after Kill.
type Spec struct {
	// ID is unique on the host and safe in a file name.
	ID          string
	CPUs        int
	MemoryBytes int64
	// Processes is the guest's limit on processes and threads. The agent
	// enforces it; a driver only sizes the host's limit from it.
	Processes int

	// Agent is the roost-agent program. Runtime is what else the driver boots:
	// runsc for gvisor, the kernel bundle for vm. Neither file ever changes, and
	// a start from a snapshot is given the two that the snapshot was made with.
	Agent, Runtime string

	// Root is the mounted root filesystem, for a driver whose host mounts it.
	Root string
	// Image (EROFS) and Disk (ext4) are files, for a driver whose guest mounts
	// them. The overlay's directories on the disk are "upper" and "work".
	Image, Disk string
	// Volumes are further disks. A snapshot fixes their number and modes.
	Volumes []Volume

	// Namespace is the path of the network namespace that the runtime runs in.
	Namespace string
	// Tap and MAC name a VM's device in that namespace and its guest's address.
	Tap, MAC string

	// Cgroup exists and is empty. The driver sets its limits, since only the
	// driver knows what the runtime needs on top of the guest.
	Cgroup *cgroup.Group
	// UID is an unprivileged user and group id that no other machine has.
	UID int

	// RunDir is a directory with a short path, for sockets, pid files and logs. It
	// holds only ViewsDir, and does not survive a host reboot.
	RunDir string
	// StateDir is a directory on the filesystem that holds the snapshots, so that
	// their files can be linked or reflinked into it. The caller may keep "views" there.
	StateDir string
}

// Volume is a disk that the agent finds by its place in Spec.Volumes.
type Volume struct {
	// Root is its mounted tree, for a driver whose host mounts it. File is its ext4
	// file, for a driver whose guest does.
	Root, File string
	ReadOnly   bool
}

// SharedDir is a directory that a guest whose host mounts its root sees read-only.
func (s Spec) SharedDir() string { return filepath.Join(s.RunDir, "link") }

// ViewsDir is where the caller may put a shared mount before Start. The guest then
// sees whatever is mounted in it, at wire.ViewsDir.
func (s Spec) ViewsDir() string { return filepath.Join(s.SharedDir(), "checkpoints") }

// Driver runs machines behind one kind of boundary. Runtimes outlive the
// process that started them.
type Driver interface {
	// Start boots the machine, or loads the snapshot directory if one is given,
	// and returns with the guest running. It never changes the snapshot, which
	// any number of machines may load at once and which may be deleted as soon as
	// Start returns. A failed Start leaves no process.
	Start(ctx context.Context, spec Spec, snapshot string) (Instance, error)

	// Adopt takes over the runtime that an earlier server started from the same
	// spec, whatever that server was doing when it died. It returns
	// ErrNotRunning if the runtime is gone or never finished starting.
	Adopt(ctx context.Context, spec Spec) (Instance, error)
}

// Instance is one started runtime. Connect, PID and Done are safe at any time;
// the caller makes the other calls one at a time. Every call returns when its
// context ends, even if the runtime hangs.
type Instance interface {
	// Connect returns a byte stream to the agent. The caller closes the previous
	// stream first. A stream may break at any moment, and may begin with the tail
	// of an earlier one.
	Connect(ctx context.Context) (net.Conn, error)

	// Pause stops the guest, which then issues no more writes to its disk.
	// Resume lets it go on. Repeating either does nothing.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error

	// Snapshot writes the paused guest's memory and devices as files in the empty
	// directory dir, and leaves it paused and able to resume, after a failure
	// too. The caller syncs the files.
	Snapshot(ctx context.Context, dir string) error

	// Kill ends the runtime, whatever the guest does, and waits until it is gone.
	// It includes Close, and succeeds on a runtime that has already ended.
	Kill(ctx context.Context) error

	// Close lets go of the runtime and leaves it as it is, for Adopt.
	Close() error

	// PID is the host process that does the guest's disk I/O.
	PID() int

	// Done is closed when the runtime has ended.
	Done() <-chan struct{}
}
