package runsc

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// edit replaces text that occurs once in a file of gVisor's.
type edit struct{ file, old, new string }

const (
	systrapMetrics = "pkg/sentry/platform/systrap/metrics.go"
	filterVariants = "runsc/boot/filter/config/config_precompiled.go"
)

// None of these changes what a guest may do, or what the sandbox may do on the host.
var edits = []edit{
	// Systrap reviews its latencies every 400 µs, even when it has recorded none. That costs
	// an idle machine so much of a core that, on a slow host, it would never count as idle.
	{systrapMetrics, "\tfor {\n\t\ttime.Sleep(recordingPeriod)\n", "\tfor range recorded {\n\t\ttime.Sleep(recordingPeriod)\n"},
	{systrapMetrics, "\tupdateDebugMetrics(stubBoundLatency, sentryBoundLatency)\n}\n", `	updateDebugMetrics(stubBoundLatency, sentryBoundLatency)
	select {
	case recorded <- struct{}{}:
	default:
	}
}

var recorded = make(chan struct{}, 1)
`},

	// No filter is compiled ahead for the platforms and the GPUs that roost does not use.
	{filterVariants, "range platform.List() {", `range []string{"systrap"} {`},
	{filterVariants, "range nvconf.PopularCapabilitySets() {", "range []nvconf.DriverCaps{} {"},
}

func (e edit) apply(dir string) error {
	path := filepath.Join(dir, e.file)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if n := strings.Count(string(text), e.old); n != 1 {
		return fmt.Errorf("%s has %q %d times, and not once", e.file, e.old, n)
	}
	return os.WriteFile(path, []byte(strings.Replace(string(text), e.old, e.new, 1)), 0o600)
}
