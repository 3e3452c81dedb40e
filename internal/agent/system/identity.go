package system

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

const (
	kernelBootID = "/proc/sys/kernel/random/boot_id"
	ownBootID    = "/run/roost/boot_id"
	// diskPatience bounds the wait for a disk that may be frozen.
	diskPatience = 5 * time.Second
)

// Become takes the identity in p, and returns the environment that suits the image
// and makes programs trust its authorities. A full or broken disk does not fail it.
func (s *System) Become(p wire.Prepare) (env []string, err error) {
	// gVisor has no generator of its own: it reads the host's.
	if s.boundary == VM {
		if err := reseed(p.Entropy); err != nil {
			return nil, fmt.Errorf("reseed the random generator: %w", err)
		}
	}
	if err := unix.Sethostname([]byte(p.Hostname)); err != nil {
		return nil, fmt.Errorf("set the hostname: %w", err)
	}
	// Every machine has the same address, so a copy keeps what it has.
	if s.boundary == VM && !s.networkUp {
		if err := configureNetwork(p.Network); err != nil {
			return nil, err
		}
		s.networkUp = true
	}
	if err := s.setBootID(p.BootID); err != nil {
		log.Printf("set the boot id: %v", err)
	}
	// A copy has its source's disk, and with it the authorities and the Sprites files.
	first := !s.trusted
	writes := append(s.takeAuthorities(p), func() error { return writeIdentity("/", p) })
	if first {
		writes = append(writes, func() error { return furnish("/") }, func() error { return makeWorkDir(p.Image) })
	}
	if first && s.boundary == VM {
		writes = append(writes, showOwnProgram)
	}
	s.record(writes)
	return slices.Clone(s.trustEnv), nil
}

// record makes the writes of an identity all at once, after those of any earlier one.
func (s *System) record(writes []func() error) {
	earlier, recorded := s.recorded, make(chan struct{})
	s.recorded = recorded
	go func() {
		defer close(recorded)
		<-earlier
		var all sync.WaitGroup
		for _, write := range writes {
			all.Go(func() {
				if err := write(); err != nil {
					log.Printf("record the identity: %v", err)
				}
			})
		}
		all.Wait()
	}()
	select {
	case <-recorded:
	case <-time.After(diskPatience):
	}
}

// setBootID covers the kernel's boot id, which cannot be changed, with a file.
func (s *System) setBootID(id string) error {
	if err := os.MkdirAll(filepath.Dir(ownBootID), 0o755); err != nil {
		return err
	}
	// Writing in place needs no new space, should /run be full.
	f, err := os.OpenFile(ownBootID, os.O_WRONLY|os.O_CREATE, 0o444)
	if err != nil {
		return err
	}
	n, err := f.WriteString(id + "\n")
	if err := errors.Join(err, f.Truncate(int64(n)), f.Close()); err != nil || s.bootIDBound {
		return err
	}
	err = unix.Mount(ownBootID, kernelBootID, "", unix.MS_BIND, "")
	s.bootIDBound = err == nil
	return err
}

// reseed mixes entropy into the kernel's pool and makes the generator take it at
// once. Otherwise copies would give the same bytes for up to a minute.
func reseed(entropy []byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// struct rand_pool_info: bits of entropy, bytes of data, data.
	info := binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy)))
	info = binary.NativeEndian.AppendUint32(info, uint32(len(entropy)))
	info = append(info, entropy...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return errno
	}
	return unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0)
}
