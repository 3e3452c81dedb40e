package drivertest

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/wire"
)

// Machine is one disk and, at times, a runtime on it. Methods that return no
// error fail the test.
type Machine struct {
	// Spec may be changed before a start.
	Spec driver.Spec
	// Instance and Guest are nil while there is no runtime.
	Instance driver.Instance
	Guest    *guest.Client

	t       *testing.T
	host    *Host
	id      string
	bootID  string
	gateway *network.Gateway
}

func (m *Machine) dir() string { return filepath.Dir(m.Spec.RunDir) }

// overlay is never mounted for a VM, and its methods then do nothing.
func (m *Machine) overlay() disk.Overlay { return disk.Overlay(filepath.Join(m.dir(), "overlay")) }

// provide makes what the Spec names, replacing what an earlier start left.
func (m *Machine) provide() {
	t, h := m.t, m.host
	t.Helper()
	check(t, m.release())
	check(t, errors.Join(os.MkdirAll(m.Spec.RunDir, 0o700), os.Mkdir(m.Spec.StateDir, 0o700), m.Spec.Cgroup.Create()))
	var err error
	m.gateway, err = h.network.Attach(network.Spec{Dir: m.dir(), Tap: h.VM, TapOwner: m.Spec.UID})
	check(t, err)
	m.Spec.Namespace = m.gateway.Namespace()
	if !h.VM {
		base, err := h.bases.Mount(bounded(t), h.image)
		check(t, err)
		check(t, m.overlay().Mount(bounded(t), base, h.pool.Path(disk.Disks, m.id)))
		m.Spec.Root = m.overlay().Root()
	}
}

// release removes all but the disk. It runs after the test's context has ended.
func (m *Machine) release() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var errs []error
	if m.Instance != nil {
		errs = append(errs, m.disconnect(), m.Instance.Kill(ctx))
		m.Instance = nil
	}
	if m.gateway != nil {
		errs = append(errs, m.gateway.Close())
		m.gateway = nil
	}
	errs = append(errs, m.Spec.Cgroup.Kill(ctx), m.Spec.Cgroup.Remove(), network.Remove(m.dir()))
	if err := m.overlay().Unmount(); err != nil {
		return errors.Join(append(errs, err)...)
	}
	return errors.Join(append(errs, os.RemoveAll(m.dir()), os.RemoveAll(m.Spec.StateDir))...)
}

// TryStart calls the driver's Start, and does not speak to the agent.
func (m *Machine) TryStart(ctx context.Context, snapshot string) error {
	m.t.Helper()
	m.provide()
	instance, err := m.host.Driver.Start(ctx, m.Spec, snapshot)
	if err == nil {
		m.Instance, m.bootID = instance, uuid.NewString()
	}
	return err
}

// Start boots the machine, or loads the snapshot directory if one is given.
func (m *Machine) Start(snapshot string) {
	m.t.Helper()
	check(m.t, m.TryStart(bounded(m.t), snapshot))
	m.connect()
	m.prepare()
}

// WantStartToFail returns the error of a start, which must leave no process.
func (m *Machine) WantStartToFail(snapshot string) error {
	m.t.Helper()
	ctx := bounded(m.t)
	err := m.TryStart(ctx, snapshot)
	if err == nil || ctx.Err() != nil {
		m.t.Fatalf("Start = %v, want it to fail before its deadline", err)
	}
	m.wantNoProcess()
	return err
}

func (m *Machine) connect() {
	instance := m.Instance
	m.Guest = guest.New(func(ctx context.Context) (net.Conn, error) { return instance.Connect(ctx) })
}

func (m *Machine) disconnect() error {
	if m.Guest == nil {
		return nil
	}
	defer func() { m.Guest = nil }()
	return m.Guest.Close()
}

func (m *Machine) prepare() {
	m.t.Helper()
	_, err := m.Guest.Prepare(bounded(m.t), wire.Prepare{
		Hostname: m.id, BootID: m.bootID, MachineID: strings.ReplaceAll(m.bootID, "-", ""),
		MemoryBytes: m.Spec.MemoryBytes, Processes: m.Spec.Processes,
		Network: wire.Network{Address: network.GuestPrefix, Gateway: network.GatewayAddr, MTU: network.MTU},
	})
	check(m.t, err)
}

// Pause pauses the guest.
func (m *Machine) Pause() {
	m.t.Helper()
	check(m.t, m.Instance.Pause(bounded(m.t)))
}

// Resume resumes the guest.
func (m *Machine) Resume() {
	m.t.Helper()
	check(m.t, m.Instance.Resume(bounded(m.t)))
}

// Sync has the guest write everything to its disk.
func (m *Machine) Sync() {
	m.t.Helper()
	check(m.t, m.Guest.Sync(bounded(m.t)))
}

// Snapshot saves the running machine and lets it go on.
func (m *Machine) Snapshot() Snapshot {
	m.t.Helper()
	m.Pause()
	s := m.snapshotPaused()
	m.Resume()
	return s
}

func (m *Machine) snapshotPaused() Snapshot {
	m.t.Helper()
	s := Snapshot{Dir: m.host.newSnapshotDir(m.t), disk: newID()}
	m.t.Cleanup(func() { report(m.t, errors.Join(os.RemoveAll(s.Dir), m.host.pool.Remove(disk.Disks, s.disk))) })
	check(m.t, m.Instance.Snapshot(bounded(m.t), s.Dir))
	check(m.t, m.overlay().Frozen(func() error { return m.host.pool.CloneDisk(m.id, s.disk) }))
	return s
}

// Kill ends the runtime, which must leave no process.
func (m *Machine) Kill() {
	m.t.Helper()
	check(m.t, errors.Join(m.disconnect(), m.Instance.Kill(bounded(m.t))))
	m.wantNoProcess()
	m.Instance = nil
}

// WantDone waits for the runtime to end by itself.
func (m *Machine) WantDone() {
	m.t.Helper()
	select {
	case <-m.Instance.Done():
	case <-bounded(m.t).Done():
		m.t.Fatal("the runtime has not ended")
	}
}

// letGo does what a server does as it exits.
func (m *Machine) letGo() {
	m.t.Helper()
	check(m.t, errors.Join(m.disconnect(), m.Instance.Close()))
	m.Instance = nil
}

func (m *Machine) adopt() {
	m.t.Helper()
	instance, err := m.host.Driver.Adopt(bounded(m.t), m.Spec)
	check(m.t, err)
	m.Instance = instance
	m.connect()
}

func (m *Machine) wantNoProcess() {
	m.t.Helper()
	if pids, err := m.Spec.Cgroup.PIDs(); err != nil || len(pids) > 0 {
		m.t.Fatalf("processes left in the cgroup: %v, %v", pids, err)
	}
}
