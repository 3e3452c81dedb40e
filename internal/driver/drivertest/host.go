package drivertest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/roosttest"
)

const (
	// patience bounds every step. It is for an emulated guest on a busy host.
	patience = 2 * time.Minute

	diskBytes   = 64 << 20
	memoryBytes = 512 << 20
	firstUID    = 1_900_000_000
)

// Boundary is a driver and what it asks of its caller.
type Boundary struct {
	Driver driver.Driver
	// Runtime is Spec.Runtime.
	Runtime string
	// VM means that the guest mounts its own disks and has a tap.
	VM bool
}

// Host stands in for the server: it makes what a Spec names, and checks at the
// end of each test that all of it can be removed. It is for one test at a time.
type Host struct {
	Boundary
	agent, image string
	dir          string // short, for sockets
	pool         *disk.Pool
	bases        *disk.Bases
	network      *network.Network
	cgroup       *cgroup.Group
	machines     int
	// booted is a guest that has just booted, to spare most tests a boot.
	booted Snapshot
}

// Snapshot is a guest's memory and disk at one instant.
type Snapshot struct {
	Dir  string
	disk string
}

// NewHost prepares a host, and boots one machine to take the snapshot that
// Running starts from.
func NewHost(t *testing.T, b Boundary) *Host {
	t.Helper()
	parts := roosttest.Parts(t)
	h := &Host{Boundary: b, agent: parts.Agent, image: parts.Image, pool: roosttest.Pool(t)}
	var err error
	h.dir, err = os.MkdirTemp("/run", "roost-test-")
	check(t, err)
	t.Cleanup(func() { report(t, os.RemoveAll(h.dir)) })
	h.bases = disk.NewBases(filepath.Join(h.dir, "bases"))
	t.Cleanup(func() { report(t, h.bases.Unmount()) })
	h.network, err = network.New(network.Config{})
	check(t, err)
	t.Cleanup(func() { report(t, h.network.Close()) })
	h.cgroup, err = cgroup.New(filepath.Base(h.dir))
	check(t, err)
	t.Cleanup(func() { report(t, h.cgroup.Remove()) })

	m := h.New(t)
	m.Start("")
	m.Run("true")
	h.booted = m.Snapshot()
	m.Kill()
	return h
}

// New returns a machine with an empty disk, not yet started.
func (h *Host) New(t *testing.T) *Machine {
	t.Helper()
	id := newID()
	check(t, h.pool.NewDisk(bounded(t), id, diskBytes))
	return h.newMachine(t, id)
}

// Clone returns a machine with the snapshot's disk, not yet started.
func (h *Host) Clone(t *testing.T, s Snapshot) *Machine {
	t.Helper()
	id := newID()
	check(t, h.pool.CloneDisk(s.disk, id))
	return h.newMachine(t, id)
}

// Copy returns a running copy of the snapshot.
func (h *Host) Copy(t *testing.T, s Snapshot) *Machine {
	t.Helper()
	m := h.Clone(t, s)
	m.Start(s.Dir)
	return m
}

// Booted returns the snapshot of a guest that has just booted.
func (h *Host) Booted() Snapshot { return h.booted }

// Running returns a running machine in which nothing has happened yet.
func (h *Host) Running(t *testing.T) *Machine {
	t.Helper()
	return h.Copy(t, h.booted)
}

// CopyFiles returns a copy of the snapshot whose files a test may damage.
func (h *Host) CopyFiles(t *testing.T, s Snapshot) Snapshot {
	t.Helper()
	dir := h.newSnapshotDir(t)
	t.Cleanup(func() { report(t, os.RemoveAll(dir)) })
	runOnHost(t, "cp", "--recursive", "--reflink=always", s.Dir+"/.", dir)
	return Snapshot{Dir: dir, disk: s.disk}
}

func (h *Host) newSnapshotDir(t *testing.T) string {
	t.Helper()
	dir := h.pool.Path(disk.Snapshots, newID())
	check(t, os.Mkdir(dir, 0o700))
	return dir
}

func (h *Host) newMachine(t *testing.T, id string) *Machine {
	h.machines++
	m := &Machine{t: t, host: h, id: id, Spec: driver.Spec{
		ID: id, CPUs: 2, MemoryBytes: memoryBytes, Processes: 256,
		Agent: h.agent, Runtime: h.Runtime,
		Cgroup: h.cgroup.Child(id), UID: firstUID + h.machines,
		RunDir:   filepath.Join(h.dir, id, "run"),
		StateDir: h.pool.Path(disk.Runtimes, id),
	}}
	if h.VM {
		m.Spec.Image, m.Spec.Disk = h.image, h.pool.Path(disk.Disks, id)
		m.Spec.Tap, m.Spec.MAC = network.TapName, network.GuestMAC
	}
	t.Cleanup(func() { report(t, errors.Join(m.release(), h.pool.Remove(disk.Disks, id))) })
	return m
}

func newID() string { return strings.ToLower(rand.Text()[:10]) }

// bounded returns the context for one step.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}
