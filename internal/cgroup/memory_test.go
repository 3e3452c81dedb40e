package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

// A host has one version of cgroups, so both are read from files like the kernel's.
func TestMemoryAndTimeOnBothVersions(t *testing.T) {
	for _, c := range []struct {
		v2    bool
		files map[string]string
	}{
		{true, map[string]string{
			"memory.max": "800\n", "memory.high": "max\n", "memory.current": "700\n",
			"memory.stat":          "anon 500\nfile 200\ninactive_file 60\nactive_file 40\n",
			"roost/memory.max":     "max\n",
			"roost/memory.high":    "600\n",
			"roost/memory.current": "100\n", "roost/memory.stat": "anon 100\n",
			"roost/m/memory.stat": "anon 30\nanon_thp 16\nfile 50\nshmem 12\nshmem_thp 4\n",
			"roost/m/cpu.stat":    "usage_usec 7\nuser_usec 5\n",
		}},
		{false, map[string]string{
			"memory/memory.limit_in_bytes": "800\n", "memory/memory.usage_in_bytes": "700\n",
			"memory/memory.stat":                 "inactive_file 1\ntotal_inactive_file 60\ntotal_active_file 40\n",
			"memory/roost/memory.limit_in_bytes": "600\n",
			"memory/roost/memory.usage_in_bytes": "100\n", "memory/roost/memory.stat": "total_rss 100\n",
			"memory/roost/m/memory.limit_in_bytes": "9223372036854771712\n",
			"memory/roost/m/memory.stat":           "rss 30\ntotal_cache 50\ntotal_rss 30\ntotal_rss_huge 16\ntotal_shmem 12\n",
			"cpuacct/roost/m/cpuacct.usage":        "7000\n",
		}},
	} {
		all := &Group{path: "roost", v2: c.v2, top: t.TempDir()}
		for name, text := range c.files {
			path := filepath.Join(all.top, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		for host, want := range map[Memory]Memory{{1000, 900}: {600, 200}, {1000, 50}: {600, 50}, {500, 400}: {500, 400}} {
			for _, g := range []*Group{all.Child("m"), all.Child("unmade")} {
				if got := g.within(host); got != want {
					t.Errorf("v%d, %s on a host with %v: got %v, want %v", g.Version(), g.path, host, got, want)
				}
			}
		}
		if held, err := all.Child("m").MemoryHeld(); held != 42 || err != nil {
			t.Errorf("v%d: %d bytes are held (%v), want 42", all.Version(), held, err)
		}
		if used, err := all.Child("m").CPUTime(); used != 7000 || err != nil {
			t.Errorf("v%d: the time is %v (%v), want 7µs", all.Version(), used, err)
		}
	}
}
