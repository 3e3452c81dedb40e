//go:build soak

package e2e

import "testing"

func TestSoakSSHCarriesDataInAVM(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) { runSSHCases(t, s, sshDataCases) })
}

func TestSoakSSHInAVM(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) { runSSHCases(t, s, append(sshSessionCases, sshCase{"SFTP", sshOneFile})) })
}
