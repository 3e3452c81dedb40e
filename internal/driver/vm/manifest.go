package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/driver"
)

// hardwareVersion must grow with any change to the machine or its devices.
const hardwareVersion = 1

// platform is everything that a snapshot must find unchanged. QEMU checks little
// of it, and makes no promise that another version can load a microvm.
type platform struct {
	Hardware    int    `json:"hardware"`
	QEMU        string `json:"qemu"`
	Accel       string `json:"accel"`
	Processor   string `json:"processor"`
	CPUs        int    `json:"cpus"`
	MemoryBytes int64  `json:"memory_bytes"`
	Volumes     int    `json:"volumes,omitzero"`
}

// platform leaves out QEMU's version, which only a started QEMU tells.
func (d *Driver) platform(spec driver.Spec) (platform, error) {
	if d.accel != KVM && d.accel != TCG {
		return platform{}, fmt.Errorf("unknown accelerator %q; use %s or %s", d.accel, KVM, TCG)
	}
	processor, err := d.processor()
	return platform{
		Hardware:    hardwareVersion,
		Accel:       d.accel,
		Processor:   processor,
		CPUs:        spec.CPUs,
		MemoryBytes: spec.MemoryBytes &^ (1<<20 - 1),
		Volumes:     len(spec.Volumes),
	}, errors.Join(err, checkArchitecture())
}

func (p platform) fits(host platform) error {
	if p != host {
		return fmt.Errorf("the snapshot was made on %+v and cannot load on %+v", p, host)
	}
	return nil
}

// manifest is the last file that Snapshot writes.
type manifest struct {
	platform
	// DevicesCRC is needed because QEMU takes some cut streams for whole ones.
	DevicesCRC uint32 `json:"devices_crc"`
}

// snapshot is a snapshot directory whose files are whole.
type snapshot struct {
	manifest
	devices []byte
}

func readSnapshot(dir string) (s snapshot, err error) {
	if err := readJSON(filepath.Join(dir, manifestFile), &s.manifest); err != nil {
		return s, err
	}
	if s.devices, err = os.ReadFile(filepath.Join(dir, devicesFile)); err != nil {
		return s, err
	}
	if crc32.ChecksumIEEE(s.devices) != s.DevicesCRC {
		return s, errors.New("the state of its devices is damaged")
	}
	memory, err := os.Stat(filepath.Join(dir, memoryFile))
	if err != nil {
		return s, err
	}
	if memory.Size() != s.MemoryBytes {
		return s, fmt.Errorf("its memory has %d of %d bytes", memory.Size(), s.MemoryBytes)
	}
	return s, nil
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
