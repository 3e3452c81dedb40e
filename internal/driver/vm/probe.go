package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/driver/vm/launch"
)

const (
	probeTimeout = 5 * time.Second
	probeMemory  = 256 << 20
	probeUID     = 65534 // nobody
)

// ProbeKVM returns nil if KVM boots the bundle's kernel within a few seconds.
// Otherwise its error gives the reason, in words for a user. Opening /dev/kvm
// proves nothing: under some hypervisors it opens and is too slow to use.
func ProbeKVM(ctx context.Context, kernelBundle string) error {
	return New(Config{Accel: KVM}).probe(ctx, kernelBundle, probeTimeout)
}

// probe boots the kernel as a machine's, but with no root. It has booted when
// it panics for want of one, which ends QEMU.
func (d *Driver) probe(ctx context.Context, kernelBundle string, timeout time.Duration) error {
	c := new(command)
	defer c.close()
	kernel, err := c.open(kernelBundle, os.O_RDONLY)
	if err != nil {
		return err
	}
	fd, err := unix.MemfdCreate(memoryFile, unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("make the test VM's memory: %w", err)
	}
	memory := c.own(os.NewFile(uintptr(fd), memoryFile))
	if err := memory.Truncate(probeMemory); err != nil {
		return err
	}
	c.addMachine(d.accel, 1, probeMemory)
	c.addKernel(kernel, d.kernelArgs())
	console, err := c.addConsole()
	if err != nil {
		return err
	}
	defer console.close()
	err = runProbe(ctx, c, d.accel, memory, timeout)
	c.close()
	switch text := console.text(); {
	case strings.Contains(text, "Unable to mount root fs"):
		return nil
	case text == "" && err != nil, errors.Is(err, errTooSlow), ctx.Err() != nil:
		return err
	default:
		return fmt.Errorf("QEMU cannot boot a kernel with %s: %s", strings.ToUpper(d.accel), text[strings.LastIndexByte(text, '\n')+1:])
	}
}

var errTooSlow = errors.New("KVM is too slow here, as under some other hypervisors")

func runProbe(ctx context.Context, c *command, accel string, memory *os.File, timeout time.Duration) error {
	cmd, err := c.build(accel, launch.Options{UID: probeUID, Memory: memory})
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w: a kernel did not boot within %v", errTooSlow, timeout))
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // it may have ended
	if err := cmd.Wait(); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}
