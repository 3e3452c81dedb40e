package setup

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/parts"
)

// Report is what a host can do.
type Report struct {
	// OK says that no check failed.
	OK bool `json:"ok"`
	Choice
	Checks []Check `json:"checks"`
}

// Diagnose checks the host and the data directory, and installs nothing.
func Diagnose(ctx context.Context, s config.Settings) Report {
	const fix = "run: roost setup"
	r := Report{Checks: hostChecks(ctx, s.Data)}
	r.Checks = append(r.Checks, check("packages", fix, func() (string, error) {
		if missing := missingPackages(s, s.Isolation == config.VM); len(missing) > 0 {
			return "", errors.New("missing: " + strings.Join(missing, ", "))
		}
		return "installed", nil
	}))
	if os.Geteuid() == 0 { // the rest is for root's eyes only
		have, err := parts.Current(blob.Open(s.Data.Blobs()))
		r.Choice = Choose(ctx, s, have)
		r.Checks = append(r.Checks,
			check("parts", fix, func() (string, error) {
				if err != nil || !runsMachines(s) {
					return "an api node needs none", err
				}
				return checkParts(have, r.Isolation)
			}),
			checkPool(s))
		if runsMachines(s) {
			r.Checks = append(r.Checks, checkIsolation(s, r.Choice))
		}
		r.Checks = append(r.Checks, nodeChecks(ctx, s)...)
	}
	r.OK = !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Status == Failed })
	return r
}

func checkParts(have parts.Set, isolation string) (string, error) {
	var present, missing []string
	for _, p := range []struct {
		name   string
		digest blob.Digest
		needed bool
	}{
		{"agent", have.Agent, true},
		{"base image", have.Base, true},
		{"runsc", have.Runsc, isolation == config.GVisor},
		{"guest kernel", have.Kernel, isolation == config.VM},
	} {
		if p.digest != "" {
			present = append(present, p.name)
		} else if p.needed {
			missing = append(missing, p.name)
		}
	}
	if len(missing) > 0 {
		return "", errors.New("missing: " + strings.Join(missing, ", "))
	}
	return strings.Join(present, ", "), nil
}

func checkPool(s config.Settings) Check {
	switch {
	case installed(s.Data.PoolFile()):
		return Check{
			Name: "pool", Status: Warning, Detail: "an XFS file on a loop device, which makes fsync slower",
			Fix: "for production, put the data directory on XFS or btrfs",
		}
	case disk.CanReflink(s.Data.Pool()), disk.CanReflink(string(s.Data)):
		return Check{Name: "pool", Status: OK, Detail: "the data directory can reflink"}
	}
	return Check{Name: "pool", Status: Failed, Detail: "not made yet", Fix: "run: roost setup"}
}

func checkIsolation(s config.Settings, c Choice) Check {
	result := Check{Name: "isolation", Status: OK, Detail: c.Isolation + ": " + c.Reason}
	if c.Accel == config.TCG && s.Isolation != config.GVisor {
		result.Status = Warning
		result.Fix = "VMs at full speed need KVM (bare metal or nested virtualization), and then: roost setup"
	}
	return result
}
