package hardware

import (
	"strings"
	"testing"
)

func TestFirstProcessor(t *testing.T) {
	for _, c := range []struct {
		cpuinfo, name string
		hypervisor    bool
	}{
		{"processor\t: 0\nmodel name\t: Big: 9\nflags\t\t: fpu hypervisor sse\n\nmodel name\t: Little\n", "Big: 9", true},
		{"model name\t: Metal\nflags\t\t: fpu svm\n", "Metal", false},
		{"processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n", "implementer 0x41 part 0xd0c", false},
		{"", "", false},
	} {
		if name, hypervisor := firstProcessor(strings.NewReader(c.cpuinfo)); name != c.name || hypervisor != c.hypervisor {
			t.Errorf("%q gave %q, %v", c.cpuinfo, name, hypervisor)
		}
	}
}
