//go:build soak

package e2e

import "testing"

func TestSoakSSHCarriesDataInAVM(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) { runSSHCases(t, s, sshDataCases) })
}
