package vm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/timing"
)

// maxDevicesBytes bounds the state of the devices, which grows with the CPUs.
const maxDevicesBytes = 16 << 20

// Arguments and replies of QEMU's commands.
type (
	runState struct {
		Running bool   `json:"running"`
		Status  string `json:"status"`
	}
	addedFD struct {
		Set int `json:"fdset-id"`
		FD  int `json:"fd"`
	}
	saveDevices struct {
		Filename string `json:"filename"`
		// Live would make QEMU give up its disks.
		Live bool `json:"live"`
	}
	migrateIncoming struct {
		URI string `json:"uri"`
	}
)

// Precopy implements driver.Precopier. It has work only after a first Snapshot.
func (vm *instance) Precopy(ctx context.Context) error {
	defer timing.Begin(ctx, "copy ahead")()
	return vm.mirror.precopy(ctx)
}

// Shed implements driver.Precopier.
func (vm *instance) Shed() bool { return vm.mirror.shed() }

func (vm *instance) Snapshot(ctx context.Context, dir string) error {
	return vm.converse(ctx, func(m *monitor) error { return vm.snapshot(ctx, m, dir) })
}

func (vm *instance) snapshot(ctx context.Context, m *monitor, dir string) error {
	var state runState
	if err := m.run("query-status", nil, &state); err != nil {
		return err
	}
	if state.Running {
		return errors.New("the guest must be paused for a snapshot")
	}
	devices, err := captureDevices(m, vm.spec.UID, func() error { return vm.mirror.save(ctx, filepath.Join(dir, memoryFile)) })
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, devicesFile), devices, 0o600); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, manifestFile), manifest{vm.platform, crc32.ChecksumIEEE(devices)})
}

// captureDevices returns the state of the CPUs and devices, and calls still at a
// time when the guest's memory matches that state and cannot change.
//
// Pausing is not enough for that: QEMU goes on delivering the link's bytes into
// a paused guest's memory. So it is made to write the state to a pipe that is
// too small, which holds its main loop until we read on. If we die instead,
// the write fails and QEMU carries on.
func captureDevices(m *monitor, uid int, still func() error) ([]byte, error) {
	pipe, capacity, fd, err := lendPipe(m, uid)
	if err != nil {
		return nil, err
	}
	defer pipe.Close()
	saved := make(chan error, 1)
	go func() {
		// The command needs no Xen. It is the one that leaves RAM out.
		err := m.run("xen-save-devices-state", saveDevices{Filename: fmt.Sprintf("/proc/self/fd/%d", fd.FD)}, nil)
		// QEMU may put off closing its end, so no EOF can be waited for.
		_ = pipe.SetReadDeadline(time.Now()) // fails if the reader has given up
		saved <- cmp.Or(err, m.run("remove-fd", fd, nil))
	}()
	state, err := readHolding(pipe, still)
	if err != nil {
		pipe.Close() // lets QEMU go
	}
	if saveErr := <-saved; err != nil || saveErr != nil {
		return nil, errors.Join(err, saveErr)
	}
	if len(state) <= capacity+1 {
		return nil, fmt.Errorf("QEMU wrote only %d bytes of device state", len(state))
	}
	return state, nil
}

// lendPipe gives QEMU the writing end of the smallest possible pipe.
func lendPipe(m *monitor, uid int) (r *os.File, capacity int, fd addedFD, err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, 0, fd, err
	}
	defer w.Close()
	capacity, err = unix.FcntlInt(w.Fd(), unix.F_SETPIPE_SZ, pageSize)
	if err == nil {
		err = w.Chown(uid, uid) // QEMU opens it again by name
	}
	if err == nil {
		err = m.run("add-fd", nil, &fd, w)
	}
	if err != nil {
		r.Close()
		return nil, 0, fd, fmt.Errorf("give QEMU a pipe: %w", err)
	}
	return r, capacity, fd, nil
}

// readHolding calls still after the pipe's first byte, and then reads the rest.
// The pipe's deadline passes when the writer has finished.
func readHolding(pipe *os.File, still func() error) ([]byte, error) {
	var state bytes.Buffer
	if _, err := io.CopyN(&state, pipe, 1); err != nil {
		return nil, fmt.Errorf("read the devices' state: %w", err)
	}
	if err := still(); err != nil {
		return nil, fmt.Errorf("save the guest's memory: %w", err)
	}
	_, err := io.CopyN(&state, pipe, maxDevicesBytes)
	switch {
	case err == nil:
		return nil, errors.New("the devices' state is too large")
	case errors.Is(err, io.EOF):
		return state.Bytes(), nil
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return nil, err
	}
	raw, err := pipe.SyscallConn()
	if err != nil {
		return nil, err
	}
	err = raw.Control(func(fd uintptr) {
		rest := make([]byte, pageSize)
		n, _ := unix.Read(int(fd), rest) // fails only if the pipe is empty
		state.Write(rest[:max(n, 0)])
	})
	return state.Bytes(), err
}

// loadDevices sends saved state down stream, whose other end QEMU has as fd,
// and returns with the guest running. QEMU exits if it cannot load the state.
func loadDevices(m *monitor, state []byte, stream *os.File, fd int) error {
	defer timing.Begin(m.ctx, "load the devices")()
	if err := m.run("migrate-incoming", migrateIncoming{fmt.Sprintf("fd:%d", fd)}, nil); err != nil {
		return err
	}
	// During a migration, this means to run as soon as it is complete.
	if err := m.run("cont", nil, nil); err != nil {
		return err
	}
	defer context.AfterFunc(m.ctx, func() { stream.Close() })()
	if _, err := stream.Write(state); err != nil {
		return fmt.Errorf("send the devices' state: %w", m.cause(err))
	}
	if err := m.await(func(msg message) bool { return msg.Event == "RESUME" }); err != nil {
		return fmt.Errorf("load the devices' state: %w", err)
	}
	return nil
}
