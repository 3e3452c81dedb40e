//go:build soak

package e2e

import "testing"

func TestSoakSandboxNetworkInVMs(t *testing.T) {
	for name, test := range map[string]func(*testing.T, string){"Ports": sandboxPorts, "Egress": sandboxEgress, "Secrets": sandboxSecrets} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, "vm")
		})
	}
}
