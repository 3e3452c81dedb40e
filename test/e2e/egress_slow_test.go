//go:build slow

package e2e

import (
	"slices"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowEgressPolicyInAVM(t *testing.T) {
	t.Parallel()
	egressPolicy(t, "vm")
}

// base has no record of its package hosts, like the images of earlier versions.
func TestSlowPackagesInstallUnderDefaults(t *testing.T) {
	t.Parallel()
	s := newPlainSite(t, roosttest.Options{})
	presets := func(name string) *client.NetworkPolicy {
		return &client.NetworkPolicy{Rules: []client.NetworkRule{{Include: name}}}
	}
	b := s.createWith("m", client.MachineOptions{NetworkPolicy: presets("builtin")})
	const apt = "sudo apt-get install --yes -o Acquire::Retries=0 hello"
	if err := b.shell(apt).Run(); status(err) <= 0 {
		t.Fatalf("without the image's hosts, apt gave %v", err)
	}
	must(t, b.NetworkPolicy().Set(b.ctx(), *presets("defaults")))
	b.sh(apt)
	b.want("hello", "Hello, world!")
	b.sh("npm install --no-audit --no-fund --no-update-notifier ms")

	policy, policyErr := b.NetworkPolicy().Get(b.ctx())
	report, err := b.Egress(b.ctx())
	must(t, policyErr)
	must(t, err)
	if !slices.ContainsFunc(report.Records, func(r client.EgressRecord) bool {
		return r.Received > 0 && slices.ContainsFunc(policy.Included.Image, func(rule client.NetworkRule) bool { return rule.Domain == r.Host })
	}) {
		t.Errorf("nothing came from the image's hosts %+v: %+v", policy.Included.Image, report.Records)
	}
}
