package gvisor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/driver"
)

// A snapshot needs each mount that it was made with, and runsc fails a boot over a
// mount point that it cannot make. So new things go under the link's mount.
func TestMountsAreThoseOfTheFirstRelease(t *testing.T) {
	group, err := cgroup.New("roost-unused")
	if err != nil {
		t.Fatal(err)
	}
	spec := driver.Spec{RunDir: t.TempDir(), Cgroup: group}
	if err := writeBundle(spec); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(spec.RunDir, "config.json"))
	if err != nil {
		t.Fatal(err)
	}
	var config specs.Spec
	if err := json.Unmarshal(text, &config); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range config.Mounts {
		got = append(got, m.Destination)
	}
	if want := []string{"/proc", "/sys", "/.roost/agent", "/.roost/link"}; !slices.Equal(got, want) {
		t.Errorf("the mounts are %q, want %q", got, want)
	}
}
