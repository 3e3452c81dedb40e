package views

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
)

// From linux/auto_fs.h.
const (
	autofsReady     = 0x9360
	autofsFail      = 0x9361
	autofsCatatonic = 0x9362
	autofsToken     = 8 // its offset in a packet
	autofsPacket    = 512
)

// nobodysGroup is given to autofs as its daemon's process group, whose members
// trigger nothing. The agent must, as it reads files for the host. 2 is kthreadd.
const nobodysGroup = "2"

// trigger is an autofs mount, which holds up whoever enters it until something
// is mounted on top.
type trigger struct{ root *os.File }

// newTrigger mounts one at name in dir. It calls mount with a path to mount on.
func newTrigger(dir *os.File, name string, mount func(target string) error) (*trigger, error) {
	requests, kernel, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer kernel.Close()
	root, err := mountAutofs(dir, name, kernel)
	if err != nil {
		requests.Close()
		return nil, fmt.Errorf("mount autofs: %w", err)
	}
	t := &trigger{root: root}
	go t.serve(requests, mount)
	return t, nil
}

// mountAutofs opens the root before it is in place, as any later open would trigger it.
func mountAutofs(dir *os.File, name string, pipe *os.File) (*os.File, error) {
	if err := vminit.LoadModule("fs/autofs/autofs4"); err != nil {
		return nil, err
	}
	config, err := unix.Fsopen("autofs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	err = errors.Join(
		unix.FsconfigSetString(config, "fd", strconv.Itoa(int(pipe.Fd()))),
		unix.FsconfigSetString(config, "pgrp", nobodysGroup),
		unix.FsconfigSetFlag(config, "direct"),
		unix.FsconfigCreate(config))
	if err != nil {
		return nil, err
	}
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(mount)
	root, err := unix.Openat(mount, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.MoveMount(mount, "", int(dir.Fd()), name, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return nil, errors.Join(err, unix.Close(root))
	}
	return os.NewFile(uintptr(root), name), nil
}

func (t *trigger) serve(requests *os.File, mount func(string) error) {
	defer requests.Close()
	packet := make([]byte, autofsPacket)
	for {
		if _, err := requests.Read(packet); err != nil {
			return
		}
		t.control(func(root int) {
			answer := uint(autofsReady)
			// The root's own path would wait for this very request.
			if err := mount(pathOf(root)); err != nil {
				log.Printf("mount checkpoint %s: %v", t.root.Name(), err)
				answer = autofsFail
			}
			_ = unix.IoctlSetInt(root, answer, int(binary.NativeEndian.Uint32(packet[autofsToken:]))) // fails after close
		})
	}
}

// close fails whoever waits, and leaves the unmounting to the caller.
func (t *trigger) close() {
	t.control(func(root int) { _ = unix.IoctlSetInt(root, autofsCatatonic, 0) }) // root may have done so already
	t.root.Close()
}

// control calls f with a descriptor that stays open meanwhile, unless t is closed.
func (t *trigger) control(f func(root int)) {
	if raw, err := t.root.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) }) // fails only if t is closed
	}
}

func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
