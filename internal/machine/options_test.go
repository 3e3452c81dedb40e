package machine

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

func wantInvalid(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), part) || len(err.Error()) > 400 {
		t.Errorf("got error %.500v, want a short, invalid request with %q", err, part)
	}
}

func TestNameRule(t *testing.T) {
	for _, name := range []string{"a", "web-1", "a-b-c", strings.Repeat("a", 63)} {
		if err := checkName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{
		"", "1web", "-web", "web-", "a--b", "Web", "weB1", "a_b", "a.b", "a/b", "a b", "café", "web\n", "a\x00b",
		strings.Repeat("a", 64), strings.Repeat("a", 1<<20),
	} {
		wantInvalid(t, checkName(name), "lowercase letters, digits and hyphens")
	}
}

// describer is a manager that is set up for gvisor only.
func describer() *Manager {
	return &Manager{cfg: Config{
		Host:       Host{Isolation: "gvisor", IsolationReason: "no KVM"},
		Boundaries: map[string]Boundary{"gvisor": {Runtime: "runsc"}, "vm": {}},
	}}
}

func TestOptionDefaults(t *testing.T) {
	row, err := describer().describe(Options{Isolation: "auto"}, store.Image{Digest: "digest"})
	if err != nil || row.CPUs != int64(min(2, runtime.NumCPU())) || row.MemoryBytes != min(2<<30, hostMemory()>>20<<20) ||
		row.DiskBytes != 100<<30 || row.Processes != 4096 || row.ImageDigest != "digest" ||
		row.Isolation != "gvisor" || row.IsolationReason != "no KVM" {
		t.Errorf("got %+v, %v", row, err)
	}
	if row, err := describer().describe(Options{MemoryBytes: 200<<20 + 5}, store.Image{}); err != nil || row.MemoryBytes != 200<<20 {
		t.Errorf("memory is %d, %v; want whole MiB", row.MemoryBytes, err)
	}
}

func TestOptionLimits(t *testing.T) {
	cpus := max(runtime.NumCPU(), 8)
	for _, o := range []Options{
		{CPUs: 1, MemoryBytes: minMemory, DiskBytes: minDisk, Processes: minProcesses},
		{CPUs: cpus, MemoryBytes: hostMemory(), DiskBytes: maxDisk, Processes: maxProcesses},
		{Env: map[string]string{"K": strings.Repeat("v", maxEnvBytes-1)}},
		{Labels: slices.Repeat([]string{strings.Repeat("l", maxLabelBytes)}, maxLabels)},
	} {
		if _, err := describer().describe(o, store.Image{}); err != nil {
			t.Error(err)
		}
	}
	for want, refused := range map[string][]Options{
		"cpus must be between 1 and":           {{CPUs: -1}, {CPUs: cpus + 1}},
		"memory must be between 128MiB":        {{MemoryBytes: -1}, {MemoryBytes: minMemory - 1}, {MemoryBytes: 1 << 62}},
		"disk must be between 128MiB and 4TiB": {{DiskBytes: minDisk - 1}, {DiskBytes: maxDisk + 1}},
		"processes must be between 16 and":     {{Processes: minProcesses - 1}, {Processes: maxProcesses + 1}},
		"environment variable":                 {{Env: map[string]string{"": "v"}}, {Env: map[string]string{"A=B": ""}}, {Env: map[string]string{"A": "\x00"}}},
		"put large values in files":            {{Env: map[string]string{"K": strings.Repeat("v", maxEnvBytes)}}},
		"not a valid label":                    {{Labels: []string{""}}, {Labels: []string{"a\nb"}}, {Labels: []string{strings.Repeat("l", maxLabelBytes+1)}}},
		"labels are too many":                  {{Labels: slices.Repeat([]string{"l"}, maxLabels+1)}},
		"use one of: auto, gvisor, vm":         {{Isolation: "docker"}},
		"run: roost setup --isolation vm":      {{Isolation: "vm"}},
	} {
		for _, o := range refused {
			_, err := describer().describe(o, store.Image{})
			wantInvalid(t, err, want)
		}
	}
}
