package machine

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// What a machine gets when its options do not say, as far as the host has it.
const (
	DefaultCPUs      = 2
	DefaultMemory    = 2 << 30
	DefaultDisk      = 100 << 30
	DefaultProcesses = 4096

	DefaultSelfForks       = 4
	DefaultSelfCheckpoints = 100
)

const (
	// spritesCPUs is a hosted Sprite's size, which a smaller host accepts too.
	spritesCPUs = 8

	minMemory      = 128 << 20
	minDisk        = 128 << 20
	maxDisk        = 4 << 40
	minProcesses   = 16
	maxProcesses   = 32768
	maxAllowance   = 10000
	maxEnvBytes    = 64 << 10
	maxLabels      = 64
	maxLabelBytes  = 128
	maxNameBytes   = 63
	nameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-"
)

// Options describes a new machine. A zero field takes its default.
type Options struct {
	Image, Isolation       string
	CPUs                   int
	MemoryBytes, DiskBytes int64
	Processes              int
	Env                    map[string]string
	Labels                 []string
	URL                    URLSettings
	Volumes                []Mount
	// Networks are the private networks to put it on.
	Networks []string
	// Egress is its own policy. Without one, it follows its organization's.
	Egress *egress.Policy
	Maker  Maker
	// RefuseTemplate, if set, is the answer if the image turns out to be a template.
	RefuseTemplate error
	// Sandbox, if set, makes it one.
	Sandbox *Sandbox
	Allowance
}

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.Trim(name, nameCharacters) != "" ||
		name[0] < 'a' || strings.HasSuffix(name, "-") || strings.Contains(name, "--") {
		return fault.New(fault.Invalid, "%.80q is not a valid name: use 1 to %d lowercase letters, digits and hyphens, "+
			"start with a letter, end with a letter or digit, and put no two hyphens in a row", name, maxNameBytes)
	}
	return nil
}

func checkLabels(labels []string) error {
	if len(labels) > maxLabels {
		return fault.New(fault.Invalid, "%d labels are too many; a machine has at most %d", len(labels), maxLabels)
	}
	for _, label := range labels {
		if label == "" || len(label) > maxLabelBytes || strings.ContainsFunc(label, unicode.IsControl) {
			return fault.New(fault.Invalid, "%.80q is not a valid label: use 1 to %d bytes and no control characters", label, maxLabelBytes)
		}
	}
	return nil
}

func checkEnv(env map[string]string) error {
	size := 0
	for key, value := range env {
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.Contains(value, "\x00") {
			return fault.New(fault.Invalid, "environment variable %.80q is not valid: it needs a name without \"=\", and no NUL byte in name or value", key)
		}
		size += len(key) + len(value)
	}
	if size > maxEnvBytes {
		return fault.New(fault.Invalid, "the environment has %d bytes and may have %d; put large values in files", size, maxEnvBytes)
	}
	return nil
}

func checkRange(what string, value, low, high int64, show func(int64) string) error {
	if value < low || value > high {
		return fault.New(fault.Invalid, "%s must be between %s and %s on this host, not %s", what, show(low), show(high), show(value))
	}
	return nil
}

func (s Size) check() error {
	return cmp.Or(
		checkRange("cpus", int64(s.CPUs), 1, int64(max(runtime.NumCPU(), spritesCPUs)), showCount),
		checkRange("memory", s.MemoryBytes, minMemory, hostMemory(), showBytes),
		checkRange("disk", s.DiskBytes, minDisk, maxDisk, showBytes),
	)
}

// wholeMiB rounds down, since runtimes count in MiB.
func wholeMiB(bytes int64) int64 { return bytes >> 20 << 20 }

func showCount(n int64) string { return fmt.Sprint(n) }

func showBytes(n int64) string { return units.BytesSize(float64(n)) }

func hostMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only on a bad address
	return int64(info.Totalram) * int64(info.Unit)
}

// describe checks the options and returns the part of a record that they and the
// image decide.
func (mg *Manager) describe(o Options, from store.Image) (store.Machine, error) {
	o, err := o.over(from)
	if err != nil {
		return store.Machine{}, err
	}
	row := store.Machine{
		Privileges: from.Privileges, Resources: from.Resources,
		Image: from.Name, ImageDigest: from.Digest, ImageConfig: from.Config,
		CPUs:        int64(cmp.Or(o.CPUs, min(DefaultCPUs, runtime.NumCPU()))),
		MemoryBytes: cmp.Or(o.MemoryBytes, min(DefaultMemory, hostMemory())),
		DiskBytes:   cmp.Or(o.DiskBytes, DefaultDisk),
		Processes:   int64(cmp.Or(o.Processes, DefaultProcesses)),
		Environment: encode(o.Env),
		Labels:      encode(o.Labels),
		SelfForks:   DefaultSelfForks, SelfCheckpoints: DefaultSelfCheckpoints,
	}
	o.Maker.applyTo(&row)
	o.URL.applyTo(&row)
	if err := cmp.Or(
		sizeOf(row).check(),
		checkRange("processes", row.Processes, minProcesses, maxProcesses, showCount),
		checkEnv(o.Env),
		checkLabels(o.Labels),
		o.URL.check(),
		o.applyTo(&row),
	); err != nil {
		return row, err
	}
	row.MemoryBytes = wholeMiB(row.MemoryBytes)

	row.Isolation, row.IsolationReason = mg.cfg.Host.Isolation, mg.cfg.Host.IsolationReason
	if o.Isolation != "" && o.Isolation != "auto" {
		boundary, ok := mg.cfg.Boundaries[o.Isolation]
		if !ok {
			return row, fault.New(fault.Invalid, "there is no isolation %.80q; use one of: auto, %s", o.Isolation, names(mg.cfg.Boundaries))
		}
		row.Isolation, row.IsolationReason = o.Isolation, "chosen when the machine was created"+boundary.Remark
	}
	if isTemplate(from) {
		row.IsolationReason = "that of the template " + from.Name + mg.cfg.Boundaries[row.Isolation].Remark
	}
	_, err = mg.runtimeFor(row.Isolation)
	return row, err
}

func names[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), ", ") }
