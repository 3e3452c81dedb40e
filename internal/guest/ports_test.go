package guest

import (
	"errors"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func TestPortsFromAGuestAreChecked(t *testing.T) {
	good := wire.Port{Port: 65535, Address: "::1", PID: 7}
	if _, err := checkPorts(slices.Repeat([]wire.Port{good}, wire.MaxPorts)); err != nil {
		t.Error(err)
	}
	for name, ports := range map[string][]wire.Port{
		"too many":       slices.Repeat([]wire.Port{good}, wire.MaxPorts+1),
		"port 0":         {{Address: "::"}},
		"port 65536":     {{Port: 65536, Address: "::"}},
		"negative pid":   {{Port: 1, Address: "::", PID: -1}},
		"no address":     {good, {Port: 1, Address: "<script>"}},
		"text in a zone": {{Port: 1, Address: "fe80::1%\x1b[2J"}},
	} {
		if _, err := checkPorts(ports); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
