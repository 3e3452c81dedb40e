package machine

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const (
	maxDevices     = 64
	maxDeviceBytes = 128
	minMemoryLimit = 32 << 20
)

// Privileges restricts a machine's processes. The zero value does not. It is
// stored as JSON.
type Privileges struct {
	// Profile is "minimal", "standard", "privileged" or empty.
	Profile string `json:"profile,omitzero"`
	// Devices are those that may be opened beside the basic ones, as paths in /dev
	// or relative to it.
	Devices         []string `json:"devices,omitzero"`
	NoNewPrivileges bool     `json:"no_new_privileges,omitzero"`
}

// Resources limits a machine's processes together. The zero value does not. It is
// stored as JSON.
type Resources struct {
	MemoryBytes int64 `json:"memory_bytes,omitzero"`
	// Autoscale is only kept: every machine takes memory as it needs it.
	Autoscale bool `json:"autoscale,omitzero"`
}

func devicePath(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/dev", name)
}

func (p Privileges) check() error {
	if !slices.Contains([]string{"", "minimal", "standard", "privileged"}, p.Profile) {
		return fault.New(fault.Invalid, "there is no profile %.50q; use minimal, standard or privileged", p.Profile)
	}
	if len(p.Devices) > maxDevices {
		return fault.New(fault.Invalid, "%d devices are too many; a policy lists at most %d", len(p.Devices), maxDevices)
	}
	for _, name := range p.Devices {
		if !strings.HasPrefix(devicePath(name), "/dev/") || len(name) > maxDeviceBytes || strings.ContainsFunc(name, unicode.IsControl) {
			return fault.New(fault.Invalid, "%.80q is not a device; name one as in /dev/fuse or net/tun", name)
		}
	}
	return nil
}

// confinement is what the agent enforces.
func (p Privileges) confinement() wire.Confinement {
	c := wire.Confinement{NoNewPrivileges: p.NoNewPrivileges, LimitDevices: len(p.Devices) > 0}
	switch p.Profile {
	case "minimal":
		// Without capabilities, a setuid program would still own root's files.
		c.Root, c.NoNewPrivileges, c.LimitDevices = wire.RootPowerless, true, true
	case "standard":
		c.Root, c.LimitDevices = wire.RootContained, true
	}
	for _, name := range p.Devices {
		c.Devices = append(c.Devices, devicePath(name))
	}
	return c
}

// memoryLimit is what a machine's commands may use together.
func memoryLimit(row store.Machine) int64 {
	if limit := decode[Resources](row.Resources).MemoryBytes; limit > 0 {
		return min(limit, row.MemoryBytes)
	}
	return row.MemoryBytes
}

var errNoPolicies = errors.New("the agent in this memory cannot enforce the machine's policies")

// enforces reports whether an agent that answered with hello holds row's policies.
func enforces(hello wire.Hello, row store.Machine) bool {
	return row.Privileges == "" && row.Resources == "" || slices.Contains(hello.Capabilities, wire.CapabilityPolicy)
}

// SetPrivileges replaces a machine's privileges policy. Processes that already run
// keep their capabilities.
func (mg *Manager) SetPrivileges(ctx context.Context, ref Ref, p Privileges) (Info, error) {
	if err := p.check(); err != nil {
		return Info{}, err
	}
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		return m.setPolicy(ctx, func(row *store.Machine) {
			if row.Privileges = ""; p.Profile != "" || len(p.Devices) > 0 || p.NoNewPrivileges {
				row.Privileges = encode(p)
			}
		})
	})
}

// SetResources replaces a machine's resources policy. A limit above the machine's
// memory resizes it.
func (mg *Manager) SetResources(ctx context.Context, ref Ref, r Resources) (Info, error) {
	if r != (Resources{}) {
		if err := checkRange("the memory limit", r.MemoryBytes, minMemoryLimit, hostMemory(), showBytes); err != nil {
			return Info{}, err
		}
	}
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		err := m.setPolicy(ctx, func(row *store.Machine) {
			if row.Resources = ""; r != (Resources{}) {
				row.Resources = encode(r)
			}
		})
		if err == nil && r.MemoryBytes > wantedOf(m.row).MemoryBytes {
			err = m.failed(ctx, "resize", m.resize(ctx, Size{MemoryBytes: r.MemoryBytes}))
		}
		return err
	})
}

// setPolicy records a change only once the agent has taken it. A stopped machine
// takes it at its next boot.
func (m *machine) setPolicy(ctx context.Context, change func(*store.Machine)) error {
	row := m.row
	if change(&row); row == m.row {
		return nil
	}
	if m.state() == Stopped {
		return m.commit(ctx, row)
	}
	if err := m.wake(ctx); err != nil {
		return err
	}
	row = m.row
	change(&row)
	err := m.prepare(ctx, launched{row: row, run: m.run, link: m.link}, runtimeTimeout)
	if err == nil {
		err = m.commit(ctx, row)
	}
	if err == nil {
		return nil
	}
	m.tidy(m.prepareAgain(ctx))
	m.log.Error("cannot set a policy", "error", err)
	return fault.New(fault.Conflict, "%q could not take the policy as it runs now, and keeps the one that it had; run: roost stop %[1]s, then set it again", m.ref.Name)
}

// prepareAgain brings the agent up to date with the record, or has the next use of
// a paused machine do so.
func (m *machine) prepareAgain(ctx context.Context) error {
	m.stopAdmitting()
	if m.run.ready = false; m.state() != Running {
		return nil
	}
	return m.wake(ctx)
}
