package rootfs

import (
	"github.com/docker/go-units"

	"github.com/roostvm/roost/internal/fault"
)

const (
	blockSize = 4096
	// roomStep is how much is written between two looks at the free space.
	roomStep = 16 << 20
)

// ErrNoRoom means that the host's disk is too full for the image.
var ErrNoRoom = fault.New(fault.NoSpace, "the server's disk has no room for this image; see what takes the space with: roost df")

// Limits bound one image.
type Limits struct {
	// Bytes bounds the sum of its tar streams, uncompressed and with holes filled.
	Bytes int64
	// Entries bounds the sum of their members, and of the directories that those imply.
	Entries int
	// Room tells how many more bytes the host can spare at this moment.
	Room func() int64
	// Check, if set, takes the place of Room. It is asked before each few MiB that are written.
	Check func() error
}

// CheckSize fails if an image of size bytes is too large.
func (l Limits) CheckSize(size int64) error {
	if size > l.Bytes {
		return fault.New(fault.TooLarge, "the image is over the size limit of %s; the server's --max-image-size raises it", units.BytesSize(float64(l.Bytes)))
	}
	return nil
}

// CheckRoom fails if the host cannot spare size more bytes.
func (l Limits) CheckRoom(size int64) error {
	if size > l.Room() {
		return ErrNoRoom
	}
	return nil
}

// meter holds a tree to its limits.
type meter struct {
	Limits
	bytes   int64
	entries int
	// roomUntil is the use of the disk up to which there was room at the last look.
	roomUntil int64
}

// packed is the most that the packed image can take. A tar's header is larger
// than an inode and its name, and a file may waste the rest of a block.
func (m *meter) packed() int64 { return m.bytes + int64(m.entries)*blockSize }

func (m *meter) addEntry() error {
	if m.entries++; m.entries > m.Entries {
		return fault.New(fault.TooLarge, "the image is over the limit of %d files and directories; the server's --max-image-size raises it", m.Entries)
	}
	return nil
}

func (m *meter) addBytes(n int64) error {
	m.bytes += n
	if err := m.CheckSize(m.bytes); err != nil || m.packed() < m.roomUntil {
		return err
	}
	m.roomUntil = m.packed() + roomStep
	if m.Check != nil {
		return m.Check()
	}
	return m.CheckRoom(m.roomUntil) // the next step, and the packed copy of all so far
}

// expect refuses a file that is too large before any of it is written.
func (m *meter) expect(size int64) error {
	if err := m.CheckSize(size); err != nil { // or the sum could overflow
		return err
	}
	return m.CheckSize(m.bytes + size)
}
